import { formatBytes, LakeError } from "../../../base/index.js";
import { asBuffer } from "../../../format/index.js";
import type { InputFile } from "../input.js";
import type { ReadOptions } from "../options.js";
import type { Syntax } from "./block-rows.js";
import { type Block, cutBlocks, MAX_ROW_BYTES } from "./blocks.js";
import { Flaw, LF } from "./cells.js";
import { lastLineEnd, lastRowEnd } from "./csv.js";
import { checkUtf8, decoded, ENCODING_FIX, encodingOf } from "./encoding.js";
import { findHeader } from "./header.js";

/** What the first lines of a text file tell about the rest. */
export interface Opening {
  readonly syntax: Syntax;
  readonly note: string | undefined;
  /** The rows below the header and below so many of the content's first bytes, read anew each time. */
  rows(skippedBytes: number): Promise<{ readonly linesBefore: number; readonly blocks: AsyncGenerator<Block> }>;
}

/** A place in the text, which is UTF-8 whatever the content is. */
interface Place {
  readonly at: number;
  readonly line: number;
}

async function* firstBytes(byteCount: number, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let left = byteCount;
  for await (const chunk of chunks) {
    yield chunk.subarray(0, left);
    left -= chunk.length;
    if (left <= 0) return;
  }
}

async function endOf(text: AsyncIterable<Buffer>): Promise<Place> {
  let [at, line] = [0, 1];
  for await (const chunk of text) {
    at += chunk.length;
    for (let end = chunk.indexOf(LF); end >= 0; end = chunk.indexOf(LF, end + 1)) line++;
  }
  return { at, line };
}

function isJson(name: string, start: string): boolean {
  if (/\.(jsonl?|ndjson)(\.gz)?$/i.test(name)) return true;
  return /^\s*(\[\s*)?\{\s*["}]/.test(start);
}

async function* skipping(byteCount: number, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let left = byteCount;
  for await (const chunk of chunks) {
    yield chunk.subarray(Math.min(left, chunk.length));
    left = Math.max(0, left - chunk.length);
  }
}

export async function readOpening(input: InputFile, options: ReadOptions): Promise<Opening> {
  const encoding = encodingOf(input.head, options.encoding);
  const text = (content = input.content()): AsyncGenerator<Buffer> => decoded(content, encoding, input.name);
  const lines = cutBlocks(text(), lastLineEnd);
  const first: Block = (await lines.next()).value;
  await lines.return(undefined);
  if (first.place === "overlong")
    throw new Flaw(
      1,
      `is longer than ${formatBytes(MAX_ROW_BYTES)}`,
      "Lake loads CSV, JSON Lines and Parquet. `jq -c '.[]'` makes JSON Lines of a JSON array.",
    );
  const bytes = asBuffer(first.bytes);
  if (bytes.subarray(0, 4).includes(0))
    throw new Flaw(1, "is not text", `Lake loads CSV, JSON Lines and Parquet. ${ENCODING_FIX}`);
  checkUtf8(bytes);
  const empty = new LakeError("invalid", `${input.name} is empty.`, { fix: "Its export may have failed." });
  if (first.place === "last" && bytes.toString().trim() === "") throw empty;
  const rowsFrom =
    (top: Place, rowEnd: (bytes: Buffer) => number): Opening["rows"] =>
    async (skippedBytes) => {
      const skipped = skippedBytes > 0 ? await endOf(text(firstBytes(skippedBytes, input.content()))) : top;
      const { at, line } = skipped.at > top.at ? skipped : top;
      return { linesBefore: line - 1, blocks: cutBlocks(skipping(at, text()), rowEnd) };
    };
  const rules = { nulls: options.null ?? [], skipLast: options.skipLast };
  if (options.format ? options.format === "jsonl" : isJson(input.name, bytes.toString("utf8", 0, 200)))
    return {
      syntax: { ...rules, csv: undefined },
      note: undefined,
      rows: rowsFrom({ at: 0, line: 1 }, lastLineEnd),
    };
  const header = findHeader(bytes, options);
  if (!header) throw empty;
  const { dialect, names, next, note } = header;
  return {
    syntax: { ...rules, csv: { dialect, names } },
    note,
    rows: rowsFrom(next, (rows) => lastRowEnd(rows, dialect)),
  };
}
