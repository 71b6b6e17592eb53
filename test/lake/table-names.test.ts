import { expect, test } from "vitest";
import { chooseTable, tableToFill } from "../../src/lake/table-names.js";

const tables = [
  ["public", "orders"],
  ["public", "users"],
  ["public", "Users"],
  ["crm", "it's"],
  ["crm", "a.b"],
].map(([namespace, name]) => ({ name: { namespace: [namespace], name } }));

test.each([
  ["ORDERS", "orders"],
  ["Public.Orders", "orders"],
  ['"public"."orders"', "orders"],
  ["users", "users"],
  ["Users", "Users"],
  ["it's", "it's"],
  [`"it's"`, "it's"],
  ['crm."A.b"', "a.b"],
  ["crm.a.b", "a.b"],
  ["a.b", "a.b"],
  ["crm.`a.b`", "a.b"],
  ["lake.public.orders", "orders"],
])("the argument %s means the table %s", (argument, name) => {
  expect(chooseTable(argument, tables).name.name).toBe(name);
});

test("a name that fits two tables but for its case is refused", () => {
  expect(() => chooseTable("USERS", tables)).toThrow("Several tables are called USERS");
});

test.each([
  ["Orders", "public", "orders"],
  ["PUBLIC.ORDERS", "public", "orders"],
  ["Users", "public", "Users"],
  ["CRM.Leads", "crm", "Leads"],
  ["fresh", "public", "fresh"],
])("a load into %s goes to %s.%s", (argument, namespace, name) => {
  expect(tableToFill(argument, tables)).toEqual({ namespace: [namespace], name });
});
