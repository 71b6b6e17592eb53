import { type Column, formatValue, isNull, wordsOf } from "../../columns/index.js";
import { MICROS_PER_DAY, type Type } from "../../format/index.js";
import { type Connection, quoteName } from "../../postgres/index.js";
import type { Lookback } from "./config.js";

/** How far below a first load's highest integer the refreshes of its lookback period read. */
const FIRST_STEPS = 100_000n;
const MARKS_A_LOOKBACK = 8;
/** Postgres and ISO 8601 spell earlier years differently, and -infinity arrives as the year 1. */
const YEAR_TWO_MICROS = -62_104_060_800_000_000n;

/** The highest watermark that the source had shown by then, in the unit in which its column stores it. */
export interface Mark {
  readonly atMs: number;
  readonly high: string;
}

export interface Watermark {
  readonly name: string;
  /** Among the query's columns. */
  readonly place: number;
  readonly type: "int" | "long" | "date" | "timestamp" | "timestamptz";
}

export function isWatermarkType(type: Type): type is Watermark["type"] {
  return typeof type === "string" && /^(int|long|date|timestamp|timestamptz)$/.test(type);
}

export function isTime({ type }: Watermark): boolean {
  return type !== "int" && type !== "long";
}

/** The values of an integer or time column, one for each row. */
export function ticksOf({ values, length }: Column): Int32Array | BigInt64Array {
  return values.length === 4 * length ? wordsOf(values) : new BigInt64Array(values.buffer, values.byteOffset, length);
}

/** The least and the highest value seen. */
export interface Span {
  readonly low: bigint;
  readonly high: bigint;
}

export function joinSpans(a: Span | undefined, b: Span | undefined): Span | undefined {
  return a && b ? { low: (a.low < b.low ? a : b).low, high: (a.high > b.high ? a : b).high } : (a ?? b);
}

export function spanOf(column: Column): Span | undefined {
  const ticks = ticksOf(column);
  let [low, high] = [-1, -1];
  for (let row = 0; row < column.length; row++) {
    if (isNull(column, row)) continue;
    if (low < 0 || ticks[row]! < ticks[low]!) low = row;
    if (high < 0 || ticks[row]! > ticks[high]!) high = row;
  }
  return low < 0 ? undefined : { low: BigInt(ticks[low]!), high: BigInt(ticks[high]!) };
}

export function shownMark({ type }: Pick<Watermark, "type">, value: bigint): string {
  return formatValue(type, type === "date" ? Number(value) : value);
}

/** SQL for the rows from this value on. Rows without a watermark have no place in the order, so they are always read. */
export function fromCondition(watermark: Watermark, from: bigint | undefined): string | undefined {
  if (from === undefined) return undefined;
  const name = quoteName(watermark.name);
  return `(${name} >= ${isTime(watermark) ? `'${shownMark(watermark, from)}'` : from} OR ${name} IS NULL)`;
}

/** Where the next refresh starts to read. Undefined for everything. */
export function windowStart(
  watermark: Watermark,
  lookback: Lookback,
  marks: readonly Mark[],
  lastAsOfMs: number,
): bigint | undefined {
  if (marks.length === 0) return undefined;
  const high = BigInt(marks.at(-1)!.high);
  if ("steps" in lookback) return high - BigInt(lookback.steps);
  if (!isTime(watermark)) {
    // Whatever commits after the last refresh drew its number no earlier than the lookback before that.
    const earlier = marks.findLast(({ atMs }) => atMs <= lastAsOfMs - lookback.ms);
    return earlier ? BigInt(earlier.high) : BigInt(marks[0]!.high) - FIRST_STEPS;
  }
  const unit = watermark.type === "date" ? MICROS_PER_DAY : 1n;
  const from = high - (BigInt(lookback.ms) * 1000n + unit - 1n) / unit;
  return from * unit < YEAR_TWO_MICROS ? undefined : from;
}

export interface SourceClock {
  readonly micros: bigint;
  /** The most by which a read replica may trail its primary. Null if it has replayed no commit since it started. */
  readonly behindMs: number | null;
}

export async function readClock(db: Connection): Promise<SourceClock> {
  const behind = "CASE WHEN pg_is_in_recovery() THEN now() - pg_last_xact_replay_timestamp() ELSE '0' END";
  const [row] = await db.query<{ micros: string; seconds: number | null }>(
    `SELECT (extract(epoch FROM now()) * 1e6)::int8 AS micros, date_part('epoch', ${behind}) AS seconds`,
  );
  const { micros, seconds } = row!;
  return { micros: BigInt(micros), behindMs: seconds === null ? null : Math.max(0, seconds * 1000) };
}

/** The marks after a refresh. A time never passes the source's clock, or one row from the future would hide all others. */
export function advance(
  watermark: Watermark,
  lookback: Lookback,
  marks: readonly Mark[],
  seen: { readonly span: Span | undefined; readonly atMs: number; readonly sourceMicros: bigint },
): Mark[] {
  const { span, atMs, sourceMicros } = seen;
  if (!span) return [...marks];
  const now = watermark.type === "date" ? sourceMicros / MICROS_PER_DAY : sourceMicros;
  const capped = isTime(watermark) && span.high > now ? now : span.high;
  const last = marks.at(-1);
  if (last && BigInt(last.high) >= capped) return [...marks];
  const mark = { atMs, high: String(capped) };
  if (isTime(watermark) || "steps" in lookback) return [mark];
  const needed = marks.slice(
    Math.max(
      0,
      marks.findLastIndex((each) => each.atMs <= atMs - lookback.ms),
    ),
  );
  const previous = needed.at(-2);
  const isCrowded = last && previous && last.atMs - previous.atMs < lookback.ms / MARKS_A_LOOKBACK;
  return [...(isCrowded ? needed.slice(0, -1) : needed), mark];
}
