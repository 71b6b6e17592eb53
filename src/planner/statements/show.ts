import { MODEL_PROPERTY } from "../../catalog/index.js";
import { currentSchema, defaultSpec, type Field, scalarFromJson, scalarToJson } from "../../format/index.js";
import { shownType } from "../engine/duck-types.js";
import { listedRows, type Rows } from "../output/rows.js";
import { preferredSql } from "../query/dialects.js";
import { Query } from "../query/query.js";
import { pathById, pathName } from "../schema/fields.js";
import { sql } from "../syntax/sql-text.js";
import type { Statement } from "../syntax/statement.js";
import { quoteString, spell } from "../syntax/tokens.js";
import type { Context } from "../transaction/context.js";
import {
  findRelation,
  label,
  resolveNamespace,
  resolveOnBranch,
  resolveRelation,
  type Table,
} from "../transaction/directory.js";
import { isSettable } from "./alter-table.js";
import { termOf } from "./partitioning.js";

function shownDefault({ type, "write-default": json }: Field): string | null {
  const value = typeof type === "string" ? scalarFromJson(type, json) : null;
  if (value === null) return null;
  const text = scalarToJson(type as string, value);
  return typeof text !== "string" ? String(text) : value instanceof Uint8Array ? `unhex('${text}')` : quoteString(text);
}

function ownProperties({ metadata }: Table): [string, string][] {
  const set = Object.entries(metadata.properties).filter(([key]) => key !== MODEL_PROPERTY);
  return [["format-version", String(metadata["format-version"])], ...set.sort(([a], [b]) => (a < b ? -1 : 1))];
}

export async function show({ transaction }: Context, { what, namespace: name }: Statement<"show">): Promise<Rows> {
  const only = name && spell(...(await resolveNamespace(transaction, name, false))!);
  if (what === "namespaces") {
    const all = (await transaction.namespaces()).map((namespace) => spell(...namespace));
    return listedRows(
      ["schema"],
      all
        .filter((each) => !only || each.startsWith(`${only}.`))
        .sort()
        .map((each) => [each]),
    );
  }
  const tables = what === "tables" ? (await transaction.tables()).map(({ name }) => ({ name, type: "table" })) : [];
  const views = (await transaction.views()).map(({ name }) => ({ name, type: "view" }));
  const listed = [...tables, ...views].filter(({ name }) => !only || spell(...name.namespace) === only);
  listed.sort((a, b) => (label(a.name) < label(b.name) ? -1 : 1));
  return listedRows(
    ["schema", "name", "type"],
    listed.map(({ name, type }) => [name.namespace.join("."), name.name, type]),
  );
}

/** The columns have the names that DuckDB's DESCRIBE gives them. */
export async function describe(context: Context, { table: name }: Statement<"describe">): Promise<Rows> {
  const relation = await findRelation(context.transaction, name);
  const names = ["column_name", "column_type", "null", "key", "default", "comment"];
  if (relation?.kind !== "table") {
    const columns = await Query.using(context, sql`FROM ${name.place}`, [], async (query) => query.rows().columns);
    return listedRows(
      names,
      columns.map(({ name, type }) => [name, type, "YES", null, null, null]),
    );
  }
  const schema = currentSchema((await resolveOnBranch(context, name)).metadata);
  const key = (field: Field): string | null => (schema["identifier-field-ids"]?.includes(field.id) ? "PRI" : null);
  const rows = schema.fields.map((field) => [
    field.name,
    shownType(field.type),
    field.required ? "NO" : "YES",
    key(field),
    shownDefault(field),
    field.doc ?? null,
  ]);
  return listedRows(names, rows);
}

export async function showProperties(context: Context, { table }: Statement<"show-properties">): Promise<Rows> {
  return listedRows(["key", "value"], ownProperties(await resolveOnBranch(context, table)));
}

export async function showCreate(context: Context, statement: Statement<"show-create">): Promise<string> {
  const relation = await resolveRelation(context.transaction, statement.table);
  if (relation.kind === "view") {
    const { name, schema, version } = relation.view;
    return `CREATE VIEW ${label(name)} (${schema.fields.map((field) => spell(field.name)).join(", ")}) AS\n${preferredSql(version).sql};\n`;
  }
  const table = await resolveOnBranch(context, statement.table);
  const schema = currentSchema(table.metadata);
  const lines = schema.fields.map((field) => {
    const value = shownDefault(field);
    const words = [
      spell(field.name),
      shownType(field.type),
      field.required && "NOT NULL",
      value && `DEFAULT ${value}`,
      field.doc && `COMMENT ${quoteString(field.doc)}`,
    ];
    return words.filter(Boolean).join(" ");
  });
  const key = (schema["identifier-field-ids"] ?? []).map((id) => pathName(pathById(schema, id)!));
  if (key.length > 0) lines.push(`PRIMARY KEY (${key.join(", ")})`);
  const terms = defaultSpec(table.metadata)
    .fields.filter(({ transform }) => transform !== "void")
    .map((field) => termOf(schema, field));
  const properties = ownProperties(table)
    .filter(([key]) => isSettable(key))
    .map((entry) => entry.map(quoteString).join(" = "));
  const partitioning = terms.length > 0 ? `\nPARTITIONED BY (${terms.join(", ")})` : "";
  return `CREATE TABLE ${label(table.name)} (\n  ${lines.join(",\n  ")}\n)${partitioning}\nTBLPROPERTIES (${properties.join(", ")});\n`;
}
