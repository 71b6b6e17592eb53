import { count } from "../../../base/index.js";
import { viewOf } from "../../../columns/index.js";
import { type CellReader, CHUNK_ROWS, CR, cellColumn, Flaw, isWrapping, LF, NO_VALUE, QUOTE, SPACE } from "./cells.js";

const EACH_BYTE = 0x01010101;
const SHORTCUT_BYTES = 16 * 1024;
const SHORTCUT_TRIES = 64;
const QUOTE_FIX =
  'Close each quote, and write one inside a value as "". If quotes mean nothing in this file, add --no-quotes.';

export interface Dialect {
  readonly delimiter: number;
  readonly quotes: boolean;
  readonly keepSpaces: boolean;
}

/** Goes through CSV field by field. Doubled quotes are undone in place, so the bytes can be read only once. */
export class FieldScanner {
  at = 0;
  line = 1;
  /** Of the field that `next` read. */
  start = 0;
  end = 0;
  private readonly view: DataView;
  private readonly lastWord: number;
  private readonly delimiter: number;
  private readonly quote: number;
  private readonly padding: number;

  /** The bytes end with a line break. */
  constructor(
    private readonly bytes: Buffer,
    { delimiter, quotes, keepSpaces }: Dialect,
  ) {
    this.view = viewOf(bytes);
    this.lastWord = bytes.length - 4;
    this.delimiter = delimiter;
    this.quote = quotes ? QUOTE : -1;
    this.padding = keepSpaces || delimiter === SPACE ? -1 : SPACE;
  }

  /** Reads a field, and tells whether its row has another. */
  next(): boolean {
    const { bytes, delimiter, padding } = this;
    let at = this.at;
    let byte = bytes[at]!;
    while (byte === padding) byte = bytes[++at]!;
    if (byte === this.quote) {
      at = this.readQuoted(at + 1);
      byte = bytes[at]!;
    } else {
      const start = at;
      at = this.skipWords(at);
      byte = bytes[at]!;
      while (byte !== delimiter && (byte > CR || (byte !== LF && byte !== CR))) byte = bytes[++at]!;
      let end = at;
      while (end > start && bytes[end - 1] === padding) end--;
      this.start = start;
      this.end = end;
    }
    this.at = at + 1;
    if (byte === delimiter) return true;
    if (byte === CR && at + 1 < bytes.length && bytes[at + 1] === LF) this.at++;
    this.line++;
    return false;
  }

  /** Goes four bytes at a time to the first delimiter or control character, or else to near the end. */
  private skipWords(start: number): number {
    const { view, lastWord } = this;
    const delimiters = Math.imul(this.delimiter, EACH_BYTE);
    let at = start;
    for (; at <= lastWord; at += 4) {
      const word = view.getInt32(at, true);
      const other = word ^ delimiters;
      // Subtracting sets the top bit of each byte that is lower than what is taken from it.
      const found = (((other - EACH_BYTE) & ~other) | ((word - (CR + 1) * EACH_BYTE) & ~word)) & (EACH_BYTE << 7);
      if (found !== 0) return at + ((31 - Math.clz32(found & -found)) >> 3);
    }
    return at;
  }

  /** Returns the place of the delimiter or line break after the closing quote. */
  private readQuoted(start: number): number {
    const { bytes, line } = this;
    let at = start;
    while (bytes[at]! > QUOTE || bytes[at] === SPACE) at++;
    let end = at;
    for (; ; at++) {
      if (at >= bytes.length) throw new Flaw(line, "opens a quote that is never closed", QUOTE_FIX);
      const byte = bytes[at]!;
      if (byte <= QUOTE) {
        if (byte === QUOTE && bytes[++at] !== QUOTE) break;
        if (byte === LF || (byte === CR && bytes[at + 1] !== LF)) this.line++;
      }
      bytes[end++] = byte;
    }
    while (bytes[at] === SPACE && this.delimiter !== SPACE) at++;
    if (bytes[at] !== this.delimiter && bytes[at] !== LF && bytes[at] !== CR) {
      const where = this.line === line ? "" : `, ${count(this.line - line, "line")} further on`;
      throw new Flaw(line, `has a quoted value that goes on after its closing quote${where}`, QUOTE_FIX);
    }
    this.start = start;
    this.end = end;
    return at;
  }
}

/** Rows without any value are passed over. Fields from `names.length` on must be empty, and so may be missing. */
export function* readCsv(bytes: Buffer, dialect: Dialect, names: readonly string[]): CellReader {
  const scanner = new FieldScanner(bytes, dialect);
  const columns = names.map(cellColumn);
  const spans = columns.map((column) => column.spans);
  const lines = new Int32Array(CHUNK_ROWS);
  while (scanner.at < bytes.length) yield { bytes, columns, lines, rowCount: readRows(scanner, bytes, spans, lines) };
  return scanner.line - 1;
}

function readRows(scanner: FieldScanner, bytes: Buffer, spans: readonly Int32Array[], lines: Int32Array): number {
  let row = 0;
  while (row < CHUNK_ROWS && scanner.at < bytes.length) {
    lines[row] = scanner.line;
    let fields = 0;
    let filled = 0;
    for (let more = true; more; fields++) {
      more = scanner.next();
      const { start, end } = scanner;
      if (start < end) filled = fields + 1;
      if (fields >= spans.length) continue;
      spans[fields]![2 * row] = start < end ? start : NO_VALUE;
      spans[fields]![2 * row + 1] = end;
    }
    if (filled === 0) continue;
    if (fields >= spans.length && filled <= spans.length) row++;
    else if (fields > 1 || !isWrapping(bytes.toString("utf8", scanner.start, scanner.end))) {
      const fix =
        fields > spans.length
          ? "Put quotes around values that hold the separator. --delimiter and --header-line settle how the file is laid out."
          : "The file may be cut short. To leave out rows at its end, add --skip-last N.";
      throw new Flaw(lines[row]!, `has ${count(fields, "field")}, but the header has ${spans.length}`, fix);
    }
  }
  return row;
}

function isBreak(byte: number | undefined): boolean {
  return byte === LF || byte === CR;
}

/** The end of the last line in this range, or 0. A CR at the very end may be half of a line break. */
export function lastLineEnd(bytes: Buffer, start = 0, end = bytes.length): number {
  for (let at = end - 1; at >= start; at--)
    if (bytes[at] === LF || (bytes[at] === CR && at + 1 < bytes.length)) return at + 1;
  return 0;
}

/** Where the last whole row ends, or 0. The bytes start with a row. */
export function lastRowEnd(bytes: Buffer, { delimiter, quotes, keepSpaces }: Dialect): number {
  if (!quotes) return lastLineEnd(bytes);
  const startsField = (quote: number): boolean => {
    let before = quote - 1;
    while (!keepSpaces && delimiter !== SPACE && bytes[before] === SPACE) before--;
    return before < 0 || bytes[before] === delimiter || isBreak(bytes[before]);
  };
  const scanFrom = (start: number): number => {
    let rowEnd = 0;
    for (let at = start; ; ) {
      let quote = bytes.indexOf(QUOTE, at);
      while (quote >= 0 && !startsField(quote)) quote = bytes.indexOf(QUOTE, quote + 1);
      rowEnd = lastLineEnd(bytes, at, quote < 0 ? bytes.length : quote) || rowEnd;
      if (quote < 0) return rowEnd;
      do quote = bytes.indexOf(QUOTE, quote + 1);
      while (quote >= 0 && bytes[quote + 1] === QUOTE && ++quote);
      if (quote < 0) return rowEnd;
      at = quote + 1;
    }
  };
  // Inside a value, a lone quote is followed by a delimiter, a space or a line break. So one that starts a field and
  // has a letter or digit after it opens a value, and the scan can start there.
  let quote = bytes.lastIndexOf(QUOTE, Math.max(0, bytes.length - SHORTCUT_BYTES));
  for (let tries = 0; quote > 0 && tries < SHORTCUT_TRIES; tries++, quote = bytes.lastIndexOf(QUOTE, quote - 1))
    if (bytes[quote + 1]! > QUOTE && bytes[quote + 1] !== delimiter && startsField(quote))
      return scanFrom(quote) || scanFrom(0);
  return scanFrom(0);
}
