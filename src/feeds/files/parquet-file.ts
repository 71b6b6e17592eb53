import { randomUUID } from "node:crypto";
import { mkdir, open, rm } from "node:fs/promises";
import { join } from "node:path";
import { count } from "../../base/index.js";
import { type ByteSource, openParquet } from "../../parquet/index.js";
import type { Storage } from "../../storage/index.js";
import type { FeedFile } from "./feed-file.js";
import type { InputFile } from "./input.js";
import { RowWriter } from "./row-writer.js";

/** Parquet is read from its end, so a gzipped file is first unpacked: into one with no name, which no kill leaves behind. */
async function randomAccess(input: InputFile, scratchDir: string): Promise<ByteSource & { close(): Promise<void> }> {
  const { name } = input;
  if (!input.isGzipped)
    return {
      name,
      sizeBytes: input.storedBytes,
      read: (offset, length) => input.readStored(offset, length),
      close: async () => undefined,
    };
  await mkdir(scratchDir, { recursive: true, mode: 0o700 });
  const path = join(scratchDir, `${randomUUID()}.parquet`);
  const file = await open(path, "wx+", 0o600);
  try {
    await rm(path);
    for await (const chunk of input.content()) await file.appendFile(chunk);
    const read = async (offset: number, length: number): Promise<Uint8Array> => {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafeSlow(length), 0, length, offset);
      return buffer.subarray(0, bytesRead);
    };
    return { name, sizeBytes: (await file.stat()).size, read, close: () => file.close() };
  } catch (error) {
    await file.close();
    throw error;
  }
}

export async function openParquetFile(input: InputFile, storage: Storage, scratchDir: string): Promise<FeedFile> {
  const source = await randomAccess(input, scratchDir);
  const cuts = new Map<string, number>();
  const onCut = (column: string, values: number): void => void cuts.set(column, (cuts.get(column) ?? 0) + values);
  const parquet = await openParquet(source, { byPosition: true, onCut }).catch(async (error: unknown) => {
    await source.close();
    throw error;
  });
  return {
    columns: async () =>
      parquet.describe().map(({ name, type }) => ({ name, type: type === "unknown" ? undefined : type })),
    async write(destination) {
      cuts.clear();
      const fields = parquet.describe();
      const read = fields.filter(({ type }) => type !== "unknown");
      const targets = destination.targets.filter((_, at) => read.includes(fields[at]!));
      const writer = new RowWriter(storage, { ...destination, targets });
      try {
        for (const [index, { rowCount }] of parquet.rowGroups.entries()) {
          const columns = await parquet.readRowGroup(index, read);
          await writer.write(
            columns.map((column) => column!),
            rowCount,
          );
        }
        return await writer.close();
      } catch (error) {
        await writer.abort();
        throw error;
      }
    },
    notes: () =>
      [...cuts].map(
        ([column, values]) =>
          `${input.name}: ${count(values, "value")} of ${column} had nanoseconds, which were cut off: the table keeps microseconds. To keep them, write the column as text or a number.`,
      ),
    close: source.close,
  };
}
