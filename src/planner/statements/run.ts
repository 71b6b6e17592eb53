import type { Rows } from "../output/rows.js";
import { Query } from "../query/query.js";
import type { Statement } from "../syntax/statement.js";
import type { Context } from "../transaction/context.js";
import type { Plan } from "../transaction/plan.js";
import { alterTable } from "./alter-table.js";
import { createTable } from "./create-table.js";
import { insert } from "./insert.js";
import { merge } from "./merge.js";
import { createNamespace, drop, renameTable } from "./names.js";
import { call } from "./procedures.js";
import { describe, show, showCreate, showProperties } from "./show.js";
import { deleteRows, update } from "./update.js";
import { createView } from "./views.js";

export type Outcome =
  | { readonly kind: "rows"; readonly rows: Rows }
  | { readonly kind: "text"; readonly text: string }
  | { readonly kind: "plan"; readonly plan: Plan };

const READING_KINDS = ["query", "explain", "show", "describe", "show-properties", "show-create"] as const;

type Reading = Statement<(typeof READING_KINDS)[number]>;
type Changing = Exclude<Statement, Reading | Statement<"set-time-zone">>;

export function isReading(statement: Statement): statement is Reading {
  return READING_KINDS.some((kind) => kind === statement.kind);
}

/** The rows can be read until `close` is called. */
export async function read(context: Context, statement: Reading): Promise<Outcome & { close?(): Promise<void> }> {
  switch (statement.kind) {
    case "query": {
      const query = await Query.open(context, statement.query);
      return { kind: "rows", rows: query.rows(), close: () => query.close() };
    }
    case "explain":
      return {
        kind: "text",
        text: await Query.using(context, statement.query, [], (query) => query.explain(statement.analyze)),
      };
    case "show":
      return { kind: "rows", rows: await show(context, statement) };
    case "describe":
      return { kind: "rows", rows: await describe(context, statement) };
    case "show-properties":
      return { kind: "rows", rows: await showProperties(context, statement) };
    case "show-create":
      return { kind: "text", text: await showCreate(context, statement) };
  }
}

/** Stages the statement's changes in the context's transaction. */
export function change(context: Context, statement: Changing): Promise<void> {
  switch (statement.kind) {
    case "create-namespace":
      return createNamespace(context, statement);
    case "create-table":
      return createTable(context, statement);
    case "create-view":
      return createView(context, statement);
    case "drop":
      return drop(context, statement);
    case "rename-table":
      return renameTable(context, statement);
    case "alter-table":
      return alterTable(context, statement);
    case "call":
      return call(context, statement);
    case "insert":
      return insert(context, statement);
    case "update":
      return update(context, statement);
    case "delete":
      return deleteRows(context, statement);
    case "merge":
      return merge(context, statement);
  }
}
