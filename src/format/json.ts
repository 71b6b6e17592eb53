import { LakeError, messageOf } from "../base/index.js";

/** Each level of a struct takes three, so this allows schemas some 60 deep. */
const MAX_JSON_DEPTH = 200;
const MAX_NUMBER_LENGTH = 400;

/** A JSON number whose spelling a double would change, such as `1.0` or one of 30 digits. */
export class ExactNumber {
  constructor(readonly text: string) {}

  valueOf(): number {
    return Number(this.text);
  }

  toString(): string {
    return this.text;
  }
}

/** Random, so that no input can pass a string off as a number. */
const MARK = `${crypto.randomUUID().slice(-12)}:`;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const COLON_NEXT = /\s*:/y;

function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at !== -1; at = text.indexOf('"', at + 1)) {
    let slashes = 0;
    while (text.charCodeAt(at - 1 - slashes) === 0x5c) slashes++;
    if (slashes % 2 === 0) return at;
  }
  return text.length;
}

/** Turns the numbers that `JSON.parse` would change into marked strings. */
function markNumbers(text: string, maxDepth: number): string {
  let marked = "";
  let copied = 0;
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === 0x22) at = endOfString(text, at);
    else if (code === 0x7d || code === 0x5d) depth--;
    else if (code === 0x7b || code === 0x5b) {
      if (++depth > maxDepth) throw new RangeError(`it nests deeper than ${maxDepth} levels`);
    } else if (code === 0x2d || (code >= 0x30 && code <= 0x39)) {
      NUMBER.lastIndex = at;
      if (!NUMBER.test(text)) continue;
      const digits = text.slice(at, NUMBER.lastIndex);
      if (digits.length > MAX_NUMBER_LENGTH) throw new RangeError(`a number has over ${MAX_NUMBER_LENGTH} digits`);
      const value = Number(digits);
      COLON_NEXT.lastIndex = NUMBER.lastIndex;
      if ((Math.abs(value) > Number.MAX_SAFE_INTEGER || String(value) !== digits) && !COLON_NEXT.test(text)) {
        marked += `${text.slice(copied, at)}"${MARK}${digits}"`;
        copied = NUMBER.lastIndex;
      }
      at = NUMBER.lastIndex - 1;
    }
  }
  return copied === 0 ? text : marked + text.slice(copied);
}

function unmark(value: unknown): unknown {
  if (typeof value === "string") {
    if (!value.startsWith(MARK)) return value;
    const digits = value.slice(MARK.length);
    return /^-?[1-9]\d*$/.test(digits) ? BigInt(digits) : new ExactNumber(digits);
  }
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) value[index] = unmark(value[index]);
  } else if (typeof value === "object" && value !== null) {
    const members = value as Record<string, unknown>;
    for (const key in members) {
      const member = unmark(members[key]);
      if (member !== members[key]) members[key] = member;
    }
  }
  return value;
}

function whyNotJson(text: string, error: unknown): string {
  if (error instanceof RangeError) return error.message;
  try {
    JSON.parse(text);
  } catch (unmarked) {
    return messageOf(unmarked);
  }
  return "a number is out of place";
}

/**
 * Loses no digit: an integer past 2^53 is a bigint, and any other number that a double would respell is an
 * ExactNumber. The engine's own parser does the work, which is several times faster than one written in JavaScript.
 */
export function parseJson(text: string, what = "The text", maxDepth = MAX_JSON_DEPTH): unknown {
  try {
    const marked = markNumbers(text, maxDepth);
    const value: unknown = JSON.parse(marked);
    return marked === text ? value : unmark(value);
  } catch (error) {
    throw new LakeError("invalid", `${what} is not valid JSON: ${whyNotJson(text, error)}`);
  }
}

/** Java refuses `1` as the default of a float, and JavaScript cannot tell it from `1.0`. */
function isWholeFloatDefault(members: Record<string, unknown>, key: string, text: string): boolean {
  const isFloat = members.type === "float" || members.type === "double";
  return isFloat && (key === "initial-default" || key === "write-default") && /^-?\d+$/.test(text);
}

/** The inverse of `parseJson`. Members that are `undefined` are left out. */
export function stringifyJson(value: unknown): string {
  if (typeof value === "bigint" || value instanceof ExactNumber) return value.toString();
  if (typeof value !== "object" || value === null) return JSON.stringify(value) ?? "null";
  if (Array.isArray(value)) return `[${value.map(stringifyJson).join(",")}]`;
  const members = value as Record<string, unknown>;
  const parts: string[] = [];
  for (const key of Object.keys(members)) {
    if (members[key] === undefined) continue;
    const text = stringifyJson(members[key]);
    const point = typeof members[key] === "number" && isWholeFloatDefault(members, key, text) ? ".0" : "";
    parts.push(`${JSON.stringify(key)}:${text}${point}`);
  }
  return `{${parts.join(",")}}`;
}

/** Equality of JSON values, whatever the order of their members. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return false;
  if (Array.isArray(a) || Array.isArray(b))
    return Array.isArray(a) && Array.isArray(b) && a.length === b.length && a.every((item, i) => sameJson(item, b[i]));
  const [left, right] = [a, b].map((side) => Object.entries(side).filter(([, member]) => member !== undefined));
  const others = new Map(right);
  return left!.length === others.size && left!.every(([key, member]) => sameJson(member, others.get(key)));
}
