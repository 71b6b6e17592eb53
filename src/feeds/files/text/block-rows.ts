import { formatBytes } from "../../../base/index.js";
import { asBuffer } from "../../../format/index.js";
import { type Block, MAX_ROW_BYTES } from "./blocks.js";
import { type CellReader, type Cells, CR, Flaw, LF, NO_VALUE, SPACE, shown } from "./cells.js";
import { type Dialect, readCsv } from "./csv.js";
import { checkUtf8 } from "./encoding.js";
import { readJsonLines } from "./json-lines.js";

const TOTAL = /^(grand |sub)?totals?:?$|^(sum|summe|gesamt|totaal|totale):?$/i;

/** All that it takes to turn any block of one file into cells. */
export interface Syntax {
  /** Undefined for JSON Lines. */
  readonly csv: { readonly dialect: Dialect; readonly names: readonly string[] } | undefined;
  readonly nulls: readonly string[];
  readonly skipLast: number | undefined;
}

/** Lines at the end of a file may be anything, so they are cut off before they are read. Empty ones do not count. */
function withoutLastLines(bytes: Buffer, lineCount: number, delimiter: number | undefined): Buffer {
  let end = bytes.length;
  for (let left = lineCount; left > 0 && end > 0; left--) {
    while (end > 0 && (bytes[end - 1]! <= SPACE || bytes[end - 1] === delimiter)) end--;
    while (end > 0 && bytes[end - 1] !== LF && bytes[end - 1] !== CR) end--;
  }
  return bytes.subarray(0, end);
}

function clearNulls({ bytes, columns, rowCount }: Cells, nulls: readonly Buffer[]): void {
  for (const mark of nulls)
    for (const { spans } of columns)
      for (let at = 0; at < 2 * rowCount; at += 2)
        if (
          spans[at]! >= 0 &&
          spans[at + 1]! - spans[at]! === mark.length &&
          mark.compare(bytes, spans[at], spans[at + 1]) === 0
        )
          spans[at] = NO_VALUE;
}

/** A spreadsheet's row of totals would count twice in every sum, and turn the first column into text. */
function totalsIn({ bytes, columns, rowCount, lines }: Cells): Flaw | undefined {
  const at = 2 * (rowCount - 1);
  const texts = columns.map(({ spans }) =>
    spans[at] === NO_VALUE ? "" : bytes.toString("utf8", spans[at], Math.min(spans[at + 1]!, spans[at]! + 40)),
  );
  const [label = "", ...sums] = texts.filter(Boolean);
  if (!TOTAL.test(label) || sums.length === 0 || !sums.every((text) => /\d/.test(text))) return undefined;
  return new Flaw(
    lines[rowCount - 1]!,
    `starts with ${shown(label)}, and looks like a row of totals`,
    "Leave it out with --skip-last 1, or load it with --skip-last 0.",
  );
}

/** Gives the block's rows, some at a time, and in the end the number of its lines. It changes the block's bytes. */
export function* blockRows(block: Block, { csv, nulls, skipLast }: Syntax): CellReader {
  if (block.place === "overlong")
    throw new Flaw(
      1,
      `starts a row of more than ${formatBytes(MAX_ROW_BYTES)}`,
      csv && "It may open a quote that is never closed.",
    );
  const text = asBuffer(block.bytes);
  checkUtf8(text);
  const isLast = block.place === "last";
  const bytes = isLast ? withoutLastLines(text, skipLast ?? 0, csv?.dialect.delimiter) : text;
  const reader: CellReader = csv ? readCsv(bytes, csv.dialect, csv.names) : readJsonLines(bytes);
  const marks = nulls.map((mark) => Buffer.from(mark));
  let totals: Flaw | undefined;
  for (let step = reader.next(); ; step = reader.next()) {
    if (step.done) {
      if (totals) throw totals;
      return step.value;
    }
    clearNulls(step.value, marks);
    if (csv && isLast && skipLast === undefined && step.value.rowCount > 0) totals = totalsIn(step.value);
    yield step.value;
  }
}
