import { LakeError, suggestion } from "../base/index.js";
import { displayName, type Namespace, SYSTEM_NAMESPACE, sqlName, type TableName } from "./model/names.js";

interface Named {
  readonly name: TableName;
}

export const DEFAULT_NAMESPACE: Namespace = ["public"];
/** What engines call the catalog in Lake's instructions, and so what people put before a name. */
const CATALOG_NAME = "lake";

/** The parts of `a.b` or `"a.b".c`, where Spark's backquotes do as well. Undefined if the text is not of that form. */
export function nameParts(text: string): string[] | undefined {
  const parts = text.match(/"(?:[^"]|"")+"|`(?:[^`]|``)+`(?![^.])|[^."]+/g);
  if (parts?.join(".") !== text) return undefined;
  return parts.map((part) => {
    const quote = /^(["`]).+\1$/s.exec(part)?.[1];
    return quote ? part.slice(1, -1).replaceAll(quote + quote, quote) : part;
  });
}

/** The items of this spelling, or failing that, those that differ from it only in case. */
export function spelledAs<T>(items: readonly T[], name: string, nameOf: (item: T) => string): T[] {
  const exact = items.filter((item) => nameOf(item) === name);
  return exact.length > 0 ? exact : items.filter((item) => nameOf(item).toLowerCase() === name.toLowerCase());
}

/**
 * The entries that a name can mean, in SQL and in commands alike. Several make it ambiguous. For a bare name, those in
 * `home` come first, and then those that are not Lake's own.
 */
export function resolveName<T extends Named>(entries: readonly T[], parts: readonly string[], home?: Namespace): T[] {
  const written = parts.slice(0, -1);
  const within = (namespace: Namespace): T[] =>
    spelledAs(entries, namespace.join("."), (entry) => entry.name.namespace.join("."));
  const choices =
    written.length > 0
      ? [within(written), written[0] === CATALOG_NAME && written.length > 1 ? within(written.slice(1)) : []]
      : [home ? within(home) : [], entries.filter((entry) => entry.name.namespace[0] !== SYSTEM_NAMESPACE), entries];
  const called = choices.map((some) => spelledAs(some, parts.at(-1) ?? "", (entry) => entry.name.name));
  return called.find((some) => some.length > 0) ?? [];
}

/** Where a new table or view goes: under the spelling that its namespace already has, or else in `home`. */
export function placeName(
  namespaces: readonly Namespace[],
  parts: readonly string[],
  home = DEFAULT_NAMESPACE,
): TableName {
  const known = (namespace: Namespace): Namespace | undefined =>
    spelledAs(namespaces, namespace.join("."), (each) => each.join("."))[0];
  const written = parts.length > 1 ? parts.slice(0, -1) : home;
  const hasPrefix = written.length > 1 && written[0] === CATALOG_NAME && !known([CATALOG_NAME]);
  const namespace = hasPrefix ? written.slice(1) : written;
  return { namespace: known(namespace) ?? namespace, name: parts.at(-1) ?? "" };
}

/** The table that a command's argument means. A shell takes quotes away, so a name may also stand without them. */
export function findTable<T extends Named>(argument: string, tables: readonly T[]): T | undefined {
  const parts = nameParts(argument);
  const readings = [
    parts ? resolveName(tables, parts) : [],
    spelledAs(tables, argument, ({ name }) => displayName(name)),
    resolveName(tables, [argument]),
  ];
  const matches = readings.find((some) => some.length > 0) ?? [];
  if (matches.length < 2) return matches[0];
  throw new LakeError("usage", `Several tables are called ${argument}.`, {
    fix: `Name one of ${matches.map(({ name }) => sqlName(name)).join(", ")}.`,
  });
}

/** "Did you mean …?" for an argument that means none of the tables. */
export function nearestTable(argument: string, tables: readonly Named[]): string | undefined {
  return suggestion(
    argument,
    tables.map(({ name }) => (argument.includes(".") ? displayName(name) : name.name)),
  );
}
