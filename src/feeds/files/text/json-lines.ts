import { foldName } from "../../tables/types.js";
import { MAX_COLUMNS } from "../feed-file.js";
import {
  type CellColumn,
  type CellReader,
  CHUNK_ROWS,
  CR,
  cellColumn,
  Flaw,
  isWrapping,
  LF,
  NO_VALUE,
  QUOTE,
  SPACE,
  shown,
  TAB,
} from "./cells.js";

const [OPEN, CLOSE, OPEN_LIST, CLOSE_LIST, COMMA, COLON, BACKSLASH] = Buffer.from("{}[],:\\");
const MAX_DEPTH = 200;
const LITERAL = /^(-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|true|false|null|NaN|-?Infinity)$/;
const STRING_OR_SPACE = /"[^"\\]*(?:\\.[^"\\]*)*"|\s+/g;
const ONE_A_LINE =
  "JSON Lines has one whole object on each line. `jq -c .` makes that of other objects, and `jq -c '.[]'` of an array.";

/**
 * Reads the members of each line's object as text. `JSON.parse` would round large integers, and make an object a value.
 * Escapes are undone in place, so the bytes can be read only once.
 */
class LineScanner {
  at = 0;
  line = 1;
  readonly columns: CellColumn[] = [];
  private readonly byName = new Map<string, number>();
  /** The keys of the line before, which most lines repeat. */
  private readonly lastKeys: { readonly bytes: Uint8Array; readonly column: number }[] = [];
  private readonly seenOnLine: number[] = [];
  private start = 0;
  private end = 0;

  /** The bytes end with a line break. */
  constructor(private readonly bytes: Buffer) {}

  /** False for a line without an object. */
  readLine(row: number): boolean {
    const isRow = this.peek() === OPEN;
    if (isRow) this.readObject(row);
    else this.skipFiller();
    if (this.peek() === COMMA) this.at++;
    const byte = this.peek();
    if (byte !== LF && byte !== CR) throw this.unexpected("the end of the line");
    this.at += byte === CR && this.bytes[this.at + 1] === LF ? 2 : 1;
    this.line++;
    return isRow;
  }

  private skipFiller(): void {
    const text = this.restOfLine();
    if (text !== "" && !text.startsWith("//") && !isWrapping(text))
      throw new Flaw(
        this.line,
        text.startsWith("[") ? "starts a JSON array, not an object" : `is not a JSON object: ${shown(text)}`,
        ONE_A_LINE,
      );
    this.at += Buffer.byteLength(text);
  }

  private readObject(row: number): void {
    this.at++;
    for (let place = 0; this.peek() !== CLOSE; place++) {
      if (this.peek() !== QUOTE) throw this.unexpected("a key in quotes");
      this.readString();
      const column = this.columnOfKey(place);
      if (this.peek() !== COLON) throw this.unexpected("a colon");
      this.at++;
      const first = this.peek();
      if (first === QUOTE) this.readString();
      else if (first === OPEN || first === OPEN_LIST) this.readNested();
      else this.readLiteral();
      column.hasStrings ||= first === QUOTE;
      column.spans[2 * row] = this.start;
      column.spans[2 * row + 1] = this.end;
      if (this.peek() === COMMA) this.at++;
      else if (this.peek() !== CLOSE) throw this.unexpected("a comma or }");
    }
    this.at++;
  }

  private columnOfKey(place: number): CellColumn {
    const { bytes, start, end, columns } = this;
    let key = this.lastKeys[place];
    let same = key?.bytes.length === end - start;
    for (let at = start; same && at < end; at++) same = bytes[at] === key!.bytes[at - start];
    if (!key || !same) {
      const name = bytes.toString("utf8", start, end).normalize("NFC");
      if (name === "" || name.includes("\0"))
        throw new Flaw(this.line, `has the key ${shown(name)}, which cannot name a column`);
      const column = this.byName.get(foldName(name)) ?? columns.push(cellColumn(name)) - 1;
      if (columns.length > MAX_COLUMNS)
        throw new Flaw(this.line, `brings the number of different keys above ${MAX_COLUMNS}`);
      this.byName.set(foldName(name), column);
      key = { bytes: bytes.subarray(start, end), column };
      this.lastKeys[place] = key;
    }
    if (this.seenOnLine[key.column] === this.line)
      throw new Flaw(this.line, `has the key ${shown(columns[key.column]!.name)} twice`);
    this.seenOnLine[key.column] = this.line;
    return columns[key.column]!;
  }

  /** Tells whether it has escapes. */
  private skipString(): boolean {
    const { bytes } = this;
    let hasEscapes = false;
    let at = this.at + 1;
    for (let byte = bytes[at]; byte !== QUOTE; byte = bytes[++at]) {
      if (byte === BACKSLASH) {
        hasEscapes = true;
        byte = bytes[++at];
      }
      if (byte === LF || byte === CR) throw new Flaw(this.line, "has a string that is never closed", ONE_A_LINE);
    }
    this.at = at + 1;
    return hasEscapes;
  }

  private readString(): void {
    const from = this.at;
    if (this.skipString()) {
      const text = this.parse(from) as string;
      if (/\p{Surrogate}/u.test(text))
        throw new Flaw(this.line, "has an escape for half of a character, which is not Unicode text");
      this.replace(from, text);
    } else {
      this.start = from + 1;
      this.end = this.at - 1;
    }
  }

  /** Gives it as JSON without spaces or needless escapes, so that equal values are equal text. */
  private readNested(): void {
    const from = this.at;
    let depth = 0;
    do {
      const byte = this.peek();
      if (byte === LF || byte === CR) throw this.unexpected("] or }");
      if (byte === QUOTE) this.skipString();
      else this.at++;
      if (byte === OPEN || byte === OPEN_LIST) depth++;
      else if (byte === CLOSE || byte === CLOSE_LIST) depth--;
      if (depth > MAX_DEPTH) throw new Flaw(this.line, `is nested more than ${MAX_DEPTH} deep`);
    } while (depth > 0);
    this.parse(from);
    const plain = (token: string): string =>
      token[0] !== '"' ? "" : token.includes("\\") ? JSON.stringify(JSON.parse(token)) : token;
    this.replace(from, this.bytes.toString("utf8", from, this.at).replace(STRING_OR_SPACE, plain));
  }

  private readLiteral(): void {
    const { bytes } = this;
    const from = this.at;
    let end = from;
    let isDigits = true;
    for (let byte = bytes[end]!; byte > SPACE && byte !== COMMA && byte !== CLOSE; byte = bytes[++end]!)
      isDigits &&= byte >= 48 && byte <= 57;
    const text = isDigits && end > from ? "0" : bytes.toString("latin1", from, end);
    if (!LITERAL.test(text)) throw this.unexpected("a value");
    this.start = text === "null" ? NO_VALUE : from;
    this.end = end;
    this.at = end;
  }

  private parse(from: number): unknown {
    const text = this.bytes.toString("utf8", from, this.at);
    try {
      return JSON.parse(text);
    } catch {
      throw new Flaw(this.line, `has a value that is not JSON: ${shown(text)}`);
    }
  }

  /** The text is never longer than what it was read from. */
  private replace(from: number, text: string): void {
    this.start = from;
    this.end = from + this.bytes.write(text, from);
  }

  private peek(): number {
    const { bytes } = this;
    while (bytes[this.at] === SPACE || bytes[this.at] === TAB) this.at++;
    return bytes[this.at]!;
  }

  private restOfLine(): string {
    let end = this.at;
    while (this.bytes[end] !== LF && this.bytes[end] !== CR) end++;
    return this.bytes.toString("utf8", this.at, end);
  }

  private unexpected(wanted: string): Flaw {
    const rest = this.restOfLine();
    if (rest === "") return new Flaw(this.line, "ends before its object does", ONE_A_LINE);
    return new Flaw(this.line, `is not JSON: ${wanted} should come before ${shown(rest)}`);
  }
}

/** The columns are the block's keys, in the order of their first appearance. */
export function* readJsonLines(bytes: Buffer): CellReader {
  const scanner = new LineScanner(bytes);
  const lines = new Int32Array(CHUNK_ROWS);
  while (scanner.at < bytes.length) {
    for (const { spans } of scanner.columns) spans.fill(NO_VALUE);
    let rowCount = 0;
    while (rowCount < CHUNK_ROWS && scanner.at < bytes.length) {
      lines[rowCount] = scanner.line;
      if (scanner.readLine(rowCount)) rowCount++;
    }
    yield { bytes, columns: scanner.columns, rowCount, lines };
  }
  return scanner.line - 1;
}
