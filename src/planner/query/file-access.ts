import type { Engine } from "../engine/engine.js";
import type { SqlText } from "../syntax/sql-text.js";
import { quoteName } from "../syntax/tokens.js";
import { syntaxTree } from "./references.js";

/** The table functions that make rows of their arguments alone. */
const PURE_TABLE_FUNCTIONS =
  /^(range|generate_series|unnest|repeat|repeat_row|json_each|json_tree|pg_timezone_names|icu_calendar_names)$/i;
/** The scalar functions that see more of the machine than their arguments. */
const PRYING_FUNCTIONS = /^(json_serialize_plan|getenv)$/i;

/** The parts of DuckDB's syntax tree that matter here. */
interface Node {
  readonly type?: unknown;
  readonly function_name?: string;
  readonly function?: Node;
  readonly catalog_name?: string;
  readonly schema_name?: string;
  readonly table_name?: string;
}

function accessOf(node: Node, bindings: ReadonlySet<string>): string | undefined {
  const called = node.function?.function_name ?? "a table function";
  if (node.type === "TABLE_FUNCTION" && !PURE_TABLE_FUNCTIONS.test(called)) return `${called}()`;
  if (PRYING_FUNCTIONS.test(node.function_name ?? "")) return `${node.function_name}()`;
  if (node.table_name === undefined) return undefined;
  // DuckDB takes a name that it does not find for a file's, if it has an extension. Lake's own bindings are found.
  const name = [node.catalog_name, node.schema_name, node.table_name].filter(Boolean).join(".");
  const isBinding = !node.catalog_name && bindings.has(`${node.schema_name}.${quoteName(node.table_name)}`);
  return !isBinding && name.includes(".") ? name : undefined;
}

function firstAccess(value: unknown, bindings: ReadonlySet<string>): string | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  return Object.values(value).reduce(
    (found, child) => found ?? firstAccess(child, bindings),
    accessOf(value, bindings),
  );
}

/**
 * The first thing in a bound query by which DuckDB could read more than the lake's tables. It goes by DuckDB's own parse
 * of the very text that runs, and one that DuckDB gives no tree for counts as such a thing.
 */
export async function fileAccessIn(
  engine: Engine,
  bound: SqlText,
  bindings: ReadonlySet<string>,
): Promise<string | undefined> {
  const tree = await syntaxTree(engine, bound);
  return tree.error ? "a PIVOT with no list of values" : firstAccess(tree, bindings);
}
