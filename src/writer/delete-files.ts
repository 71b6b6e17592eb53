import { type Column, columnOf } from "../columns/index.js";
import {
  type DataFile,
  DELETED_PATH,
  DELETED_POSITION,
  encodeDeletionVector,
  puffinFooter,
  puffinHeader,
  type VectorBlob,
} from "../format/index.js";
import type { Dictionary } from "../parquet/index.js";
import type { PositionDeletes } from "../reader/index.js";
import type { Storage } from "../storage/index.js";
import { pack } from "./grouping.js";
import { ParquetSink } from "./parquet-sink.js";
import type { LiveFile } from "./snapshot-state.js";

/** Each row repeats its path once it is read, so these take about 10 MB. */
const ROW_GROUP_ROWS = 65_536;

interface Stretch {
  readonly path: string;
  readonly positions: Uint32Array;
}

function columnsOf(stretches: readonly Stretch[]): [paths: Dictionary, positions: Column] {
  const length = stretches.reduce((sum, { positions }) => sum + positions.length, 0);
  const [indices, words] = [new Int32Array(length), new Uint32Array(length * 2)];
  let at = 0;
  for (const [index, { positions }] of stretches.entries()) {
    indices.fill(index, at, at + positions.length);
    for (let i = 0; i < positions.length; i++) words[2 * at++] = positions[i]!;
  }
  const entries = columnOf(
    "string",
    stretches.map(({ path }) => path),
  );
  const values = new Uint8Array(words.buffer);
  return [
    { entries, indices },
    { type: "long", length, nullCount: 0, validity: undefined, values, offsets: undefined, children: [] },
  ];
}

/** One file for the rising positions of any number of data files, which share the partition of `sibling`. */
export async function writePositionDeletes(
  storage: Storage,
  url: string,
  sibling: DataFile,
  deletes: PositionDeletes,
): Promise<DataFile> {
  const paths = [...deletes.keys()]
    .map((path) => Buffer.from(path))
    .sort(Buffer.compare)
    .map(String);
  const stretches = paths.flatMap((path) => {
    const all = deletes.get(path)!;
    const starts = Array.from({ length: Math.ceil(all.length / ROW_GROUP_ROWS) }, (_, index) => index * ROW_GROUP_ROWS);
    return starts.map((start) => ({ path, positions: all.subarray(start, start + ROW_GROUP_ROWS) }));
  });
  const sink = await ParquetSink.create(storage, url, [DELETED_PATH, DELETED_POSITION], { fullBounds: true });
  try {
    for (const group of pack(stretches, ({ positions }) => positions.length, ROW_GROUP_ROWS))
      await sink.writeRowGroup(columnsOf(group));
    const referencedDataFile = paths.length === 1 ? paths[0] : undefined;
    return {
      ...(await sink.close()),
      content: "position-deletes",
      specId: sibling.specId,
      partition: sibling.partition,
      referencedDataFile,
    };
  } catch (error) {
    await sink.abort();
    throw error;
  }
}

/** One Puffin file, with a vector of all deleted rows for each data file. */
export async function writeDeletionVectors(
  storage: Storage,
  url: string,
  files: readonly LiveFile[],
): Promise<DataFile[]> {
  const sink = await storage.create(url);
  const blobs: VectorBlob[] = [];
  let sizeBytes = 0;
  const write = (bytes: Uint8Array): Promise<void> => {
    sizeBytes += bytes.length;
    return sink.write(bytes);
  };
  try {
    await write(puffinHeader());
    for (const { file, deleted } of files) {
      const vector = encodeDeletionVector(deleted!.positions());
      blobs.push({ dataFile: file.path, cardinality: deleted!.size, offset: sizeBytes, sizeBytes: vector.length });
      await write(vector);
    }
    await write(puffinFooter(blobs));
    await sink.close();
  } catch (error) {
    await sink.abort();
    throw error;
  }
  return blobs.map((blob, index) => ({
    content: "position-deletes",
    path: url,
    format: "PUFFIN",
    specId: files[index]!.file.specId,
    partition: files[index]!.file.partition,
    recordCount: blob.cardinality,
    sizeBytes,
    metrics: [],
    referencedDataFile: blob.dataFile,
    contentOffset: blob.offset,
    contentSizeBytes: blob.sizeBytes,
  }));
}
