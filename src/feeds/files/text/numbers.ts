import type { ColumnBuilder } from "../../../columns/index.js";
import type { Decimal } from "../../../format/index.js";

/** Adds the value in these bytes to the column, or returns false and adds nothing. */
export type Reader = (bytes: Buffer, start: number, end: number, out: ColumnBuilder) => boolean;

/** `plain` takes only what means the same with either decimal mark. */
export type NumberStyle = "plain" | "point" | "comma";

const [COMMA, MINUS, POINT, ZERO] = [44, 45, 46, 48];
/** A double holds every number of this many digits. */
const EXACT_DIGITS = 15;
const MAX_NUMBER_BYTES = 100;
const POWERS = Float64Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));
const NOT_FINITE = /^(?:(nan)|[+-]?inf(?:inity)?)$/i;

function spelling(mark: string, groupMark: string): RegExp {
  const grouped = `[1-9]\\d{0,2}(?:[${groupMark}'’\u00a0\u202f]\\d{3})+|[1-9]\\d{0,2}(?: \\d{3})+(?=[${mark}])`;
  return new RegExp(`^(0|[1-9]\\d*|${grouped}|(?=[${mark}]\\d))(?:[${mark}](\\d+))?(?:e([+-]?\\d{1,3}))?$`, "i");
}

const SPELLINGS = { plain: spelling("", ""), point: spelling(".", ","), comma: spelling(",", ".") };

/** A number as its digits times a power of ten. */
interface Spelled {
  readonly sign: "" | "-";
  readonly digits: string;
  readonly exponent: number;
  /** Written with neither a fraction nor an exponent. */
  readonly isBare: boolean;
}

/** Any spelling that people use. What starts with a needless zero or a plus is a code or a phone number instead. */
function spelled(bytes: Buffer, start: number, end: number, style: NumberStyle): Spelled | undefined {
  if (end - start > MAX_NUMBER_BYTES) return undefined;
  const text = bytes
    .toString("utf8", start, end)
    .trim()
    .replace(/[\uff0b-\uff19]/g, (wide) => wide.normalize("NFKC"));
  const negative = /^[-−](.+)$|^\((.+)\)$|^(.+)-$/.exec(text);
  const bare = negative?.slice(1).find(Boolean) ?? text.replace(/^\+(?=\d+[.,]\d+$)/, "");
  const match = SPELLINGS[style].exec(bare);
  // Four groups with points between are an address.
  if (!match || /^\d+(\.\d+){3}$/.test(bare)) return undefined;
  const [, whole = "", fraction = "", exponent = ""] = match;
  return {
    sign: negative ? "-" : "",
    digits: whole.replace(/\D/g, "") + fraction,
    exponent: Number(exponent) - fraction.length,
    isBare: fraction + exponent === "",
  };
}

/** The number times 10^scale, if that is whole. */
function unscaled(number: Spelled | undefined, scale: number): bigint | undefined {
  if (!number) return undefined;
  const [digits, shift] = [BigInt(number.sign + number.digits), number.exponent + scale];
  if (shift >= 0) return digits * 10n ** BigInt(shift);
  return digits % 10n ** BigInt(-shift) === 0n ? digits / 10n ** BigInt(-shift) : undefined;
}

/** A number of few digits with at most one decimal mark, which is nearly every number. NaN for all else. */
function simple(bytes: Buffer, start: number, end: number, mark: number): number {
  const first = bytes[start] === MINUS ? start + 1 : start;
  if (first === end || end - first > EXACT_DIGITS) return Number.NaN;
  let value = 0;
  let markAt = -1;
  for (let at = first; at < end; at++) {
    const digit = bytes[at]! - ZERO;
    if (digit >= 0 && digit <= 9) value = value * 10 + digit;
    else if (digit + ZERO === mark && markAt < 0 && at + 1 < end) markAt = at;
    else return Number.NaN;
  }
  if (bytes[first] === ZERO && first + 1 < end && markAt !== first + 1) return Number.NaN;
  if (markAt >= 0) value /= POWERS[end - markAt - 1]!;
  return first === start ? value : -value;
}

/** Writes a safe integer as 64 bits, without making a BigInt. */
export function putLong(out: ColumnBuilder, value: number): void {
  const at = out.slot();
  const high = Math.floor(value / 2 ** 32);
  out.view.setUint32(at, value - high * 2 ** 32, true);
  out.view.setInt32(at + 4, high, true);
}

function putInteger(out: ColumnBuilder, value: bigint | undefined, least: bigint, most: bigint): boolean {
  if (value === undefined || value < least || value > most) return false;
  const at = out.slot();
  if (out.width === 4) out.view.setInt32(at, Number(value), true);
  else out.view.setBigInt64(at, BigInt.asIntN(64, value), true);
  if (out.width === 16) out.view.setBigInt64(at + 8, value >> 64n, true);
  return true;
}

/** With `isStrict`, 1.0 and 1e3 are not whole: a column that has them is meant for fractions. */
export function integerReader(bits: 32 | 64, style: NumberStyle, isStrict: boolean): Reader {
  const limit = 1n << BigInt(bits - 1);
  return (bytes, start, end, out) => {
    const value = bits === 64 ? simple(bytes, start, end, -1) : Number.NaN;
    if (!Number.isNaN(value)) {
      putLong(out, value);
      return true;
    }
    const number = spelled(bytes, start, end, style);
    return !(isStrict && !number?.isBare) && putInteger(out, unscaled(number, 0), -limit, limit - 1n);
  };
}

export function decimalReader({ precision, scale }: Decimal, style: NumberStyle): Reader {
  const most = 10n ** BigInt(precision) - 1n;
  return (bytes, start, end, out) => putInteger(out, unscaled(spelled(bytes, start, end, style), scale), -most, most);
}

/** Undefined where the nearest value that `round` allows would not give the digits back. */
function nearest(
  bytes: Buffer,
  start: number,
  end: number,
  style: NumberStyle,
  round: (value: number) => number,
): number | undefined {
  const number = spelled(bytes, start, end, style);
  if (!number) {
    const special = end - start <= "-infinity".length && NOT_FINITE.exec(bytes.toString("latin1", start, end));
    return special ? (special[1] ? Number.NaN : bytes[start] === MINUS ? -Infinity : Infinity) : undefined;
  }
  const value = round(Number(`${number.sign}${number.digits}e${number.exponent}`));
  const significant = number.digits.replace(/^0+|0+$/g, "");
  if (significant === "") return value;
  const givesBack = (text: string): boolean => text.replace(/e.*|\D/g, "") === significant;
  const size = Math.abs(value);
  // Past 2^53, a long run of digits is an identifier, and only by chance a double.
  if (number.isBare && size > Number.MAX_SAFE_INTEGER) return undefined;
  return givesBack(size.toExponential()) || givesBack(size.toExponential(significant.length - 1)) ? value : undefined;
}

export function floatReader(bits: 32 | 64, style: NumberStyle): Reader {
  const mark = style === "plain" ? -1 : style === "point" ? POINT : COMMA;
  return (bytes, start, end, out) => {
    let value: number | undefined = bits === 64 ? simple(bytes, start, end, mark) : Number.NaN;
    if (Number.isNaN(value)) value = nearest(bytes, start, end, style, bits === 64 ? Number : Math.fround);
    if (value === undefined) return false;
    const at = out.slot();
    if (bits === 64) out.view.setFloat64(at, value, true);
    else out.view.setFloat32(at, value, true);
    return true;
  };
}
