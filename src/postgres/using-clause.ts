import type { AlterTableCmd, Node, TypeName } from "libpg-query";

/** Without a modifier, a cast to these changes no value. That to `char` or `bit` would. */
const UNLIMITED = ["numeric", "varchar"];

/** The parser's time grows with the square of such a run's length, if comments open in it. */
const OPERATOR_RUN = /[~!@#^&|`?+*/%<>=-]+/g;
const LONGEST_RUN = 256;

/** The parser qualifies the types that SQL has keywords for. */
function nameOf({ names = [], arrayBounds }: TypeName): string {
  const parts = names.map((part) => ("String" in part ? part.String.sval : ""));
  return `${parts.filter((part) => part !== "pg_catalog").join(".")}${arrayBounds ? "[]" : ""}`;
}

function modifiersOf({ typmods = [] }: TypeName): string {
  return JSON.stringify(typmods, (key, value) => (key === "location" ? undefined : value));
}

function isColumn(node: Node | undefined, name: string | undefined): boolean {
  const [field, ...others] = node && "ColumnRef" in node ? (node.ColumnRef.fields ?? []) : [];
  return field !== undefined && others.length === 0 && "String" in field && field.String.sval === name;
}

function computes({ subtype, name, def }: AlterTableCmd): boolean {
  if (subtype !== "AT_AlterColumnType" || !def || !("ColumnDef" in def)) return false;
  const { raw_default: using, typeName: type = {} } = def.ColumnDef;
  if (!using || isColumn(using, name)) return false;
  if (!("TypeCast" in using) || !isColumn(using.TypeCast.arg, name)) return true;
  const cast = using.TypeCast.typeName ?? {};
  const isUnlimited = !cast.typmods && UNLIMITED.includes(nameOf(cast));
  return nameOf(cast) !== nameOf(type) || !(isUnlimited || modifiersOf(cast) === modifiersOf(type));
}

/**
 * Whether SQL text has an `ALTER COLUMN … TYPE … USING` that is more than a cast of that column to its new type, which
 * is what migration tools write for a plain widening. In doubt, it says yes.
 */
export async function computesNewValues(sql: string): Promise<boolean> {
  // With standard_conforming_strings off, a backslash before a quote moves the end of a string.
  if (sql.includes("\\'")) return true;
  if (sql.match(OPERATOR_RUN)?.some((run) => run.length > LONGEST_RUN)) return true;
  // Postgres's own parser takes a moment to load, and few runs need it.
  const { parse } = await import("libpg-query");
  const parsed = await parse(sql).catch(() => undefined);
  if (!parsed?.stmts) return true;
  return parsed.stmts
    .flatMap(({ stmt }) => (stmt && "AlterTableStmt" in stmt ? (stmt.AlterTableStmt.cmds ?? []) : []))
    .some((command) => "AlterTableCmd" in command && computes(command.AlterTableCmd));
}
