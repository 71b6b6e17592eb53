import type { TaskControl } from "../../base/index.js";
import { HASH_WORDS, hashRows } from "../../columns/index.js";
import type { PartitionSpec } from "../../format/index.js";
import { copyRows, inSnapshot } from "../../postgres/index.js";
import type { Storage } from "../../storage/index.js";
import { ValueLog, type ValueReport } from "../../system-tables/index.js";
import { type DataFile, DataFileWriter } from "../../writer/index.js";
import { asBatch, type Placement } from "./placement.js";
import { type ResultShape, selection } from "./result-shape.js";
import { joinSpans, type Span, spanOf } from "./watermark.js";

export interface RangeInput {
  readonly source: string;
  readonly exported: string;
  readonly shape: ResultShape;
  readonly condition: string | undefined;
  readonly latestOnly: boolean;
  readonly tableName: string;
  readonly folder: string;
  readonly rejectsFolder: string;
  readonly targets: Placement["targets"];
  readonly spec: PartitionSpec | undefined;
}

export interface CopiedRange {
  readonly files: readonly DataFile[];
  readonly report: ValueReport;
  readonly span: Span | undefined;
  /** The sums of the rows' hashes, which no order changes. */
  readonly checksum: Uint32Array;
}

export type QueryTasks = { copyRange(input: RangeInput, control: TaskControl): Promise<CopiedRange> };

async function copyRange(storage: Storage, input: RangeInput, { signal, report }: TaskControl): Promise<CopiedRange> {
  const { shape, targets, folder, spec, exported } = input;
  const writer = new DataFileWriter(storage, { folder, spec, fields: targets.filter((field) => field !== undefined) });
  const log = new ValueLog(storage, input.tableName, input.rejectsFolder);
  const checksum = new Uint32Array(HASH_WORDS);
  let span: Span | undefined;
  try {
    await inSnapshot(input.source, { signal, exported }, async (db) => {
      for await (const rows of copyRows(db, selection(shape, input.condition, input.latestOnly), shape.columns, {})) {
        const batch = asBatch(rows, targets);
        if (shape.watermark) span = joinSpans(span, spanOf(rows.columns[shape.watermark.place]!.column));
        else
          for (const [at, word] of hashRows(batch.columns, batch.length).entries()) checksum[at % HASH_WORDS]! += word;
        await log.note(
          shape.columns,
          rows.columns,
          shape.key.map((at) => at + 1),
        );
        await writer.write(batch);
        report(batch.length);
      }
    });
    return { files: await writer.close(), report: await log.close(), span, checksum };
  } catch (error) {
    await Promise.all([writer.abort(), log.abort()]);
    throw error;
  }
}

export function queryTasks(storage: Storage): QueryTasks {
  return { copyRange: (input, control) => copyRange(storage, input, control) };
}
