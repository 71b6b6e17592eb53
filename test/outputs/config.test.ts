import { expect, test } from "vitest";
import { parseConfig } from "../../src/lake/index.js";
import { publicName } from "../../src/outputs/search/mapping.js";
import { tableFilter } from "../../src/outputs/table-filter.js";
import { SECRET } from "./receiver.js";

const webhook = (line: string) => `webhooks:\n  w:\n    url: http://127.0.0.1:1\n    ${line}`;

test.each([
  [webhook("secret: hunter2"), /:4: webhooks.w.secret.* must be whsec_.*openssl rand/],
  [webhook("events: row.*"), /webhooks.w.secret.* is missing/],
  [webhook(`secret: ${SECRET}\n    events: [insert]`), /:5: webhooks.w.events\[0\] must be .*row.inserted/],
  [webhook(`secret: ${SECRET}\n    table: orders`), /Did you mean tables/],
  ["search: {url: 'http://me:hunter2%@127.0.0.1:1'}", /search.url must be .*percent-encoded/],
  ["search: {url: 'http://127.0.0.1:1', index_prefix: Lake}", /search.index_prefix must be a small letter/],
])("a mistake in an output's keys is named, without its value: %#", (text, cause) => {
  expect(() => parseConfig(text, "lake.yaml")).toThrow(cause);
  expect(() => parseConfig(text, "lake.yaml")).not.toThrow(/hunter2/);
});

test.each([
  [["orders"], "public/orders"],
  [["*.orders", "!crm*.*"], "public/orders"],
  [["!public.*"], "crm.eu/orders"],
  [['public."a.*"'], "public/a.*"],
  [["orders", "crm.eu.*", "!*.orders"], "public/orders"],
  [["public.*", "orders", "!orders", "!a.*.x"], "public/a.* public/a.b"],
  [["*r*r*s"], "public/orders"],
  [["crm.eu.*", "public.a*b"], "public/a.b crm.eu/orders"],
])("the patterns %j choose %s", (patterns, chosen) => {
  const tables = ["public/orders", "public/a.*", "public/a.b", "crm.eu/orders", "_lake/orders"];
  const isChosen = (table: string) =>
    tableFilter(patterns)({
      namespace: table.split("/")[0]!.split("."),
      name: table.split("/")[1]!,
    });
  expect(tables.filter(isChosen).join(" ")).toBe(chosen);
});

test("tables whose names differ only in what an index cannot spell get different indexes", () => {
  const names = ["user", "User", "a b", "a_b", "a.b", "é", "x".repeat(900), "x".repeat(901)];
  const indexes = names.map((name) => publicName("lake-", { namespace: ["public"], name }));
  expect(new Set(indexes).size).toBe(names.length);
  for (const index of indexes) expect(index).toMatch(/^lake-public\.[a-z0-9_-]{1,200}$/);
});
