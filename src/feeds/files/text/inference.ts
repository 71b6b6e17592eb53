import type { Type } from "../../../format/index.js";
import { DATE_ORDERS, DECIMAL_MARKS, type ReadOptions } from "../options.js";
import { Flaw, shown } from "./cells.js";
import type { ColumnProfile, Example } from "./profile.js";
import { isDateType, type Reading, TEXT } from "./readings.js";

type Style = Reading["style"];

/** A number with a unit or a currency, or a date with a short year. */
const NEARLY_TYPED = /^-?\p{Sc} ?-?[\d.,]+$|^-?[\d.,]+\s?(\p{Sc}|%|[a-z]{1,3})$|^\d\d?\/\d\d?\/\d\d( |$)/u;

function fitting({ readings, hasStrings }: ColumnProfile): Reading[] {
  return readings
    .filter(({ misfit, type, isAsked }) => !misfit && (!hasStrings || isAsked || isDateType(type)))
    .map(({ type, style, isAsked }) => ({ type, style, isAsked }));
}

/** The styles that the column can be in. None if it reads the same in all. */
function stylesOf(column: ColumnProfile): Style[] {
  const styles = new Set(fitting(column).map(({ style }) => style));
  return styles.has("plain") ? [] : [...styles];
}

function unclear(column: ColumnProfile, isDate: boolean): Flaw {
  const { line, value } = firstStyled(column);
  const subject = `has ${shown(value)} in the column ${column.name}`;
  if (isDate)
    return new Flaw(
      line,
      `${subject}, and no date in the file tells whether the day or the month comes first`,
      "Say which with --dates dmy or --dates mdy.",
    );
  return new Flaw(
    line,
    `${subject}, and no number in the file tells whether that mark is a decimal one or parts thousands`,
    "Name the decimal mark with --decimal point or --decimal comma.",
  );
}

/** Spreadsheets count days, from 1900 or from 1904. Taken as numbers, they would turn the table's dates into text. */
function refuseSerialDates({ name, readings, first }: ColumnProfile, fits: readonly Reading[]): void {
  const wantsDates = readings.some(({ isAsked, type }) => isAsked && isDateType(type));
  if (!first || !wantsDates || fits.length === 0 || !/^\d{5}([.,]\d+)?$/.test(first.value)) return;
  throw new Flaw(
    first.line,
    `has ${shown(first.value)} in the column ${name}, which holds dates: it looks like a spreadsheet's count of days`,
    `Export the column as dates, or make it text with --text ${name}.`,
  );
}

/** The value at which the last plain reading gave up. */
function firstStyled({ readings }: ColumnProfile): Example {
  const misfits = readings.flatMap(({ style, misfit }) => (style === "plain" && misfit ? [misfit] : []));
  return misfits.reduce((last, each) => (each.line > last.line ? each : last));
}

/**
 * How to read each column; undefined for one without values. A column that can be read two ways follows the options,
 * or else the file's other columns. Where those do not tell either, this throws.
 */
export function chooseReadings(
  columns: readonly ColumnProfile[],
  options: ReadOptions,
  usesSemicolons: boolean,
): (Reading | undefined)[] {
  const evident = new Set(columns.map(stylesOf).flatMap((styles) => (styles.length === 1 ? styles : [])));
  const settled = (styles: readonly Style[]): Style | undefined => {
    const seen = styles.filter((style) => evident.has(style));
    return seen.length === 1 ? seen[0] : undefined;
  };
  return columns.map((column) => {
    if (!column.hasValues) return undefined;
    const readings = fitting(column);
    if (!column.first) return readings.find(({ isAsked }) => isAsked) ?? TEXT;
    refuseSerialDates(column, readings);
    const styles = stylesOf(column);
    if (styles.length === 0) return readings.find(({ style }) => style === "plain") ?? TEXT;
    const isDate = isDateType(readings[0]!.type);
    const asked = isDate ? options.dates : options.decimal;
    let style = asked ?? (styles.length === 1 ? styles[0] : settled(isDate ? DATE_ORDERS : DECIMAL_MARKS));
    // Outside the lands of the semicolon, nobody who writes 1.250 for a program means a thousand.
    if (!style && !isDate && !usesSemicolons && firstStyled(column).value.includes(".")) style = "point";
    if (!style) throw unclear(column, isDate);
    const reading = readings.find((each) => each.style === style);
    if (reading) return reading;
    const { line, value } = column.readings.findLast(
      (each) => each.style === style && each.type === readings.at(-1)!.type,
    )!.misfit!;
    throw new Flaw(
      line,
      `has ${shown(value)} in the column ${column.name}, which goes against --${isDate ? "dates" : "decimal"} ${style}`,
      `Leave that out, or add --text ${column.name}.`,
    );
  });
}

/** Why a column is text that was perhaps not meant to be. It goes on from the file's name. */
export function textNote(column: ColumnProfile, typeInTable: Type | undefined): string | undefined {
  const { name, first, firstText, typedCount, textCount, hasStrings } = column;
  if (!first || typeInTable === "string") return undefined;
  const because = ({ line, value }: Example): string =>
    `the column ${name} is text, because line ${line} has ${shown(value)}`;
  if (!firstText) {
    if (hasStrings)
      return `the column ${name} is text, because JSON strings stand among its values, which begin with ${shown(first.value)}.`;
    const last = column.readings.reduce(
      (latest, { misfit = first }) => (misfit.line > latest.line ? misfit : latest),
      first,
    );
    return `${because(last)}, and no other type holds that and the values above it.`;
  }
  if (/^\d+$/.test(firstText.value) && !typeInTable) return undefined;
  if (typedCount > textCount || typeInTable)
    return `${because(firstText)}. If that stands for no value, name it with --null.`;
  return NEARLY_TYPED.test(firstText.value)
    ? `${because(firstText)}, which has a unit or a year of two digits.`
    : undefined;
}
