import pLimit from "p-limit";
import type { Type } from "../../../format/index.js";
import type { Storage } from "../../../storage/index.js";
import type { DataFile } from "../../../writer/index.js";
import type { Destination } from "../feed-file.js";
import { RowWriter } from "../row-writer.js";
import { blockRows, type Syntax } from "./block-rows.js";
import type { Block } from "./blocks.js";
import { type Cells, Flaw } from "./cells.js";
import { CellDecoder, type ColumnPlan, Surprise } from "./decode.js";
import { addToProfile, type Profile } from "./profile.js";

/** A batch is written once it is a row group, or has this many values or bytes. */
const BATCH = { rows: 120_000, values: 4_000_000, bytes: 24 * 1024 * 1024 };

/** Errors lose their class between threads, so these come back as data. */
export type BlockResult =
  | { readonly kind: "read"; readonly lineCount: number; readonly profile?: Profile }
  | { readonly kind: "flaw"; readonly line: number; readonly message: string; readonly fix: string | undefined }
  | { readonly kind: "surprise" };

export type TextTasks = {
  profile(input: {
    block: Block;
    syntax: Syntax;
    typesInTable: ReadonlyMap<string, Type | undefined>;
  }): Promise<BlockResult>;
  /** A thread writes one file at a time: `begin`, any blocks, then `end`. */
  begin(input: { plan: readonly ColumnPlan[]; destination: Destination }): Promise<void>;
  write(input: { block: Block; syntax: Syntax }): Promise<BlockResult>;
  end(input: { keep: boolean }): Promise<DataFile[]>;
};

async function readBlock(
  block: Block,
  syntax: Syntax,
  take: (cells: Cells) => Promise<void> | void,
): Promise<BlockResult> {
  try {
    const rows = blockRows(block, syntax);
    for (let step = rows.next(); ; step = rows.next()) {
      if (step.done) return { kind: "read", lineCount: step.value };
      await take(step.value);
    }
  } catch (error) {
    if (error instanceof Flaw) return { kind: "flaw", line: error.line, message: error.message, fix: error.fix };
    if (error instanceof Surprise) return { kind: "surprise" };
    throw error;
  }
}

export function textTasks(storage: Storage): TextTasks {
  let job: { decoder: CellDecoder; writer: RowWriter; byteCount: number; hasFailed: boolean };
  const inTurn = pLimit(1);
  const flush = (): Promise<void> => {
    const { rowCount } = job.decoder;
    job.byteCount = 0;
    return job.writer.write(job.decoder.finish(), rowCount);
  };
  return {
    async profile({ block, syntax, typesInTable }) {
      const profile: Profile = new Map();
      const result = await readBlock(block, syntax, (cells) => addToProfile(profile, cells, typesInTable));
      return result.kind === "read" ? { ...result, profile } : result;
    },
    async begin({ plan, destination }) {
      job = {
        decoder: new CellDecoder(plan, destination.targets),
        writer: new RowWriter(storage, destination),
        byteCount: 0,
        hasFailed: false,
      };
    },
    write: ({ block, syntax }) =>
      inTurn(async () => {
        // Its columns are now of different lengths. The earlier block's result is the one that counts.
        if (job.hasFailed) return { kind: "surprise" };
        job.hasFailed = true;
        const result = await readBlock(block, syntax, (cells) => {
          const { decoder } = job;
          decoder.append(cells);
          const isFull = decoder.rowCount >= BATCH.rows || decoder.rowCount * decoder.columnCount >= BATCH.values;
          return isFull || job.byteCount >= BATCH.bytes ? flush() : undefined;
        });
        job.byteCount += block.bytes.length;
        job.hasFailed = result.kind !== "read";
        return result;
      }),
    end: ({ keep }) =>
      inTurn(async () => {
        if (keep) return flush().then(() => job.writer.close());
        await job.writer.abort();
        return [];
      }),
  };
}
