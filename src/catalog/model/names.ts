import { LakeError } from "../../base/index.js";

export type Namespace = readonly string[];

export interface TableName {
  readonly namespace: Namespace;
  readonly name: string;
}

/** Holds Lake's own tables, which only Lake changes. */
export const SYSTEM_NAMESPACE = "_lake";

/** For people: `public.orders`. */
export function displayName({ namespace, name }: TableName): string {
  return [...namespace, name].join(".");
}

/** As SQL takes it, quoted only where it must be: `public."it's"`. */
export function sqlName({ namespace, name }: TableName): string {
  const spelled = (part: string): string =>
    /^[\p{L}_][\p{L}\p{M}\p{N}_$]*$/u.test(part) ? part : `"${part.replaceAll('"', '""')}"`;
  return [...namespace, name].map(spelled).join(".");
}

/** A call for a message, which runs as it is pasted, whatever the table's name and schema. */
export function callOn(table: TableName, procedure: string, ...values: (string | number)[]): string {
  const literals = [sqlName(table), ...values].map((value) =>
    typeof value === "string" ? `'${value.replaceAll("'", "''")}'` : value,
  );
  return `CALL system.${procedure}(${literals.join(", ")})`;
}

/** A "not-found" that says what is missing, as the REST protocol has an error type for each. */
export class MissingError extends LakeError {
  readonly what: "namespace" | "table" | "view";

  constructor(what: MissingError["what"], name: string, fix?: string) {
    super("not-found", `${what[0]!.toUpperCase()}${what.slice(1)} does not exist: ${name}`, { fix });
    this.what = what;
  }
}

/** Where a catalog in Postgres keeps its tables. Mirrors of that same database leave it out. */
export const POSTGRES_SCHEMA = "_lake_catalog";

const MAX_NAME_BYTES = 1024;
const MAX_NAMESPACE_BYTES = 1024;
const MAX_NAMESPACE_LEVELS = 16;

/** Postgres has no NUL, and UTF-8 no half of a surrogate pair. */
export function isStorable(text: string): boolean {
  return !/[\0\p{Surrogate}]/u.test(text);
}

export function namespaceKey(namespace: Namespace): string {
  return JSON.stringify(namespace);
}

export function nameKey({ namespace, name }: TableName): string {
  return namespaceKey([...namespace, name]);
}

export function checkNamespace(namespace: Namespace): void {
  if (namespace.length === 0 || namespace.length > MAX_NAMESPACE_LEVELS)
    throw new LakeError("invalid", `A namespace needs 1 to ${MAX_NAMESPACE_LEVELS} levels`);
  if (!namespace.every((level) => level !== "" && isStorable(level)))
    throw new LakeError("invalid", "Each level of a namespace needs a name, in Unicode text without NUL");
  if (Buffer.byteLength(namespaceKey(namespace)) > MAX_NAMESPACE_BYTES)
    throw new LakeError("invalid", `A namespace can take at most ${MAX_NAMESPACE_BYTES} bytes`);
}

export function checkName({ name }: TableName): void {
  if (name === "" || !isStorable(name) || Buffer.byteLength(name) > MAX_NAME_BYTES)
    throw new LakeError("invalid", `A name needs 1 to ${MAX_NAME_BYTES} bytes of Unicode text, without NUL`);
}
