import { LakeError } from "../base/index.js";
import { ExactNumber, stringifyJson } from "./json.js";

/**
 * Checks parsed JSON and returns it typed. Unlike a schema library's, these keep every unknown member, `__proto__`
 * included, and add nothing to the start-up of a worker thread.
 */
export type Shape<T> = (value: unknown, path: string) => T;

type Members = Readonly<Record<string, Shape<unknown>>>;
type Checked<M extends Members> = { readonly [K in keyof M]: ReturnType<M[K]> };
type Optional<M extends Members> = { readonly [K in keyof M]?: ReturnType<M[K]> | undefined };

export function mismatch(path: string, expected: string, value: unknown): LakeError {
  if (value === undefined) return new LakeError("invalid", `${path} is missing: it must be ${expected}`);
  const shown = stringifyJson(value);
  return new LakeError("invalid", `${path} must be ${expected}, not ${shown.slice(0, 60)}${shown[60] ? "…" : ""}`);
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof ExactNumber);
}

export const text: Shape<string> = (value, path) => {
  if (typeof value !== "string") throw mismatch(path, "a string", value);
  return value;
};

export const boolean: Shape<boolean> = (value, path) => {
  if (typeof value !== "boolean") throw mismatch(path, "true or false", value);
  return value;
};

export const number: Shape<number> = (value, path) => {
  if (typeof value !== "number") throw mismatch(path, "a number", value);
  return value;
};

export function integer(least: number, most: number): Shape<number> {
  return (value, path) => {
    if (typeof value === "number" && Number.isInteger(value) && value >= least && value <= most) return value;
    throw mismatch(path, `a whole number from ${least} to ${most}`, value);
  };
}

export const int32 = integer(-(2 ** 31), 2 ** 31 - 1);
export const natural = integer(0, Number.MAX_SAFE_INTEGER);

export const int64: Shape<bigint> = (value, path) => {
  if (Number.isSafeInteger(value)) return BigInt(value as number);
  if (typeof value === "bigint" && BigInt.asIntN(64, value) === value) return value;
  throw mismatch(path, "a whole number of 64 bits", value);
};

export function matching(pattern: RegExp, expected: string): Shape<string> {
  return (value, path) => {
    if (typeof value !== "string" || !pattern.test(value)) throw mismatch(path, expected, value);
    return value;
  };
}

export function oneOf<const T extends string | number>(...choices: T[]): Shape<T> {
  return (value, path) => {
    if (!choices.includes(value as T)) throw mismatch(path, `one of ${choices.join(", ")}`, value);
    return value as T;
  };
}

export function listOf<T>(item: Shape<T>): Shape<readonly T[]> {
  return (value, path) => {
    if (!Array.isArray(value)) throw mismatch(path, "a list", value);
    return value.map((each, index) => item(each, `${path}[${index}]`));
  };
}

export function mapOf<T>(member: Shape<T>): Shape<Record<string, T>> {
  return (value, path) => {
    if (!isObject(value)) throw mismatch(path, "an object", value);
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, member(each, `${path}.${key}`)]));
  };
}

/** An optional member that is null counts as absent. */
export function object<R extends Members, O extends Members = Record<never, never>>(
  required: R,
  optional?: O,
): Shape<Checked<R> & Optional<O>> {
  const [needed, allowed] = [Object.entries(required), Object.entries(optional ?? {})];
  return (value, path) => {
    if (!isObject(value)) throw mismatch(path, "an object", value);
    const result = { ...value };
    for (const [key, shape] of needed) result[key] = shape(value[key], `${path}.${key}`);
    for (const [key, shape] of allowed) {
      if (value[key] === null) delete result[key];
      else if (value[key] !== undefined) result[key] = shape(value[key], `${path}.${key}`);
    }
    return result as Checked<R> & Optional<O>;
  };
}

/** One shape for each member of the union `T`, which its `tag` tells apart. */
export function tagged<T extends Record<Tag, string>, Tag extends string>(
  tag: Tag,
  shapes: { [K in T[Tag]]: Shape<Omit<Extract<T, Record<Tag, K>>, Tag>> },
): Shape<T> {
  const checkTag = oneOf(...(Object.keys(shapes) as T[Tag][]));
  return (value, path) => {
    if (!isObject(value)) throw mismatch(path, "an object", value);
    return shapes[checkTag(value[tag], `${path}.${tag}`)](value, path) as unknown as T;
  };
}
