/** The room that some values need. It only ever grows, so a column that follows it never moves back. */
export interface Extent {
  /** The most digits before the point, and after it, without the zeros that only pad. */
  readonly integerDigits: number;
  readonly fractionDigits: number;
  /** One of them is held only by Postgres's own text, as NaN and an array of two dimensions are. */
  readonly needsText: boolean;
}

export const TEXT_EXTENT: Extent = { integerDigits: 0, fractionDigits: 0, needsText: true };

export function uniteExtents(a: Extent | undefined, b: Extent): Extent {
  return {
    integerDigits: Math.max(a?.integerDigits ?? 0, b.integerDigits),
    fractionDigits: Math.max(a?.fractionDigits ?? 0, b.fractionDigits),
    needsText: a?.needsText === true || b.needsText,
  };
}

/** Of a numeric, or of an array of them, as Postgres prints it. */
export function numericExtent(text: string): Extent {
  if (/NaN|Infinity|\{\{/.test(text)) return TEXT_EXTENT;
  let [integerDigits, fractionDigits] = [0, 0];
  // An array's subscripts end with the equals sign.
  for (const [, whole = "", fraction = ""] of text
    .slice(text.indexOf("=") + 1)
    .matchAll(/(\d+)(?:\.(\d*[1-9])?0*)?/g)) {
    integerDigits = Math.max(integerDigits, whole === "0" ? 0 : whole.length);
    fractionDigits = Math.max(fractionDigits, fraction.length);
  }
  return { integerDigits, fractionDigits, needsText: false };
}
