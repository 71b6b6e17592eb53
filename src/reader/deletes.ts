import { LakeError, mapConcurrently } from "../base/index.js";
import { type Column, HASH_WORDS, hashRows, valueAt, wordsOf } from "../columns/index.js";
import {
  asBuffer,
  type DataFile,
  DELETED_PATH,
  DELETED_POSITION,
  decodeDeletionVector,
  type Field,
  fileKey,
  RowSet,
  type Schema,
} from "../format/index.js";
import { UnsupportedError } from "../parquet/index.js";
import type { ScanTask } from "./plan.js";
import { readRows } from "./rows.js";
import { decoding, READS_AT_ONCE, type TableReader } from "./table-reader.js";

/** Row hashes in an open-addressed table. A JavaScript `Set` would need a string for each, and ends at 2^24. */
class HashSet {
  private readonly slots: Uint32Array;
  private readonly slotCount: number;

  constructor(capacity: number) {
    this.slotCount = Math.ceil(capacity * 1.5) + 1;
    this.slots = new Uint32Array(this.slotCount * HASH_WORDS);
  }

  get memoryBytes(): number {
    return this.slots.byteLength;
  }

  add(hashes: Uint32Array, row: number): void {
    const [from, at] = [row * HASH_WORDS, this.slotOf(hashes, row)];
    this.slots[at] = hashes[from]! | 1;
    this.slots[at + 1] = hashes[from + 1]!;
    this.slots[at + 2] = hashes[from + 2]!;
  }

  has(hashes: Uint32Array, row: number): boolean {
    return this.slots[this.slotOf(hashes, row)] !== 0;
  }

  /** Where the hash is, or the empty slot where it would go. The lowest bit is given up to mark a slot as taken. */
  private slotOf(hashes: Uint32Array, row: number): number {
    const { slots } = this;
    const first = (hashes[row * HASH_WORDS]! | 1) >>> 0;
    const second = hashes[row * HASH_WORDS + 1]!;
    const third = hashes[row * HASH_WORDS + 2]!;
    for (let at = (second % this.slotCount) * HASH_WORDS; ; at = (at + HASH_WORDS) % slots.length) {
      if (slots[at] === 0 || (slots[at] === first && slots[at + 1] === second && slots[at + 2] === third)) return at;
    }
  }
}

/** The deleted positions in one delete file, by the path of their data file. */
export type PositionDeletes = ReadonlyMap<string, Uint32Array>;

const PATH_BYTES = 400;

export function positionsCacheKey(file: DataFile): string {
  return `positions ${fileKey(file)}`;
}

export function positionsMemoryBytes(deletes: PositionDeletes): number {
  return [...deletes.values()].reduce((sum, positions) => sum + PATH_BYTES + positions.byteLength, PATH_BYTES);
}

export function joinWords(parts: readonly Uint32Array[]): Uint32Array {
  if (parts.length === 1) return parts[0]!;
  const joined = new Uint32Array(parts.reduce((sum, part) => sum + part.length, 0));
  parts.reduce((at, part) => {
    joined.set(part, at);
    return at + part.length;
  }, 0);
  return joined;
}

/** The end of the rows from `start` on that have the same text. */
function endOfRepeats(column: Column, start: number): number {
  const [bytes, offsets] = [asBuffer(column.values), column.offsets!];
  const length = offsets[start + 1]! - offsets[start]!;
  // Rows are all alike exactly when their bytes equal the same bytes one row on.
  const alike = (end: number): boolean =>
    bytes.compare(bytes, offsets[start], offsets[end - 1], offsets[start + 1], offsets[end]) === 0;
  let end = start + 1;
  for (let step = 1, growing = true; step >= 1; step = growing ? step * 2 : step >> 1) {
    const next = end + step;
    if (next <= column.length && offsets[next]! - offsets[start]! === length * (next - start) && alike(next))
      end = next;
    else growing = false;
  }
  return end;
}

async function readDeleteFile(io: TableReader, file: DataFile): Promise<PositionDeletes> {
  const parts = new Map<string, Uint32Array[]>();
  const fields = file.referencedDataFile === undefined ? [DELETED_POSITION, DELETED_PATH] : [DELETED_POSITION];
  for await (const { columns, length } of readRows(io, { file }, fields)) {
    if (columns.some((column) => column.nullCount > 0))
      throw new LakeError("invalid", `${file.path} lacks paths or positions`);
    const [words, paths] = [wordsOf(columns[0]!.values), columns[1]];
    for (let start = 0, end = 0; start < length; start = end) {
      end = paths ? endOfRepeats(paths, start) : length;
      const path = file.referencedDataFile ?? (valueAt(paths!, start) as string);
      const positions = new Uint32Array(end - start);
      for (let row = start; row < end; row++) positions[row - start] = words[row * 2 + 1] === 0 ? words[row * 2]! : -1;
      if (!parts.get(path)?.push(positions)) parts.set(path, [positions]);
    }
  }
  return new Map([...parts].map(([path, each]) => [path, joinWords(each)]));
}

async function readVector(io: TableReader, file: DataFile): Promise<PositionDeletes> {
  const { path, referencedDataFile, contentOffset, contentSizeBytes } = file;
  if (referencedDataFile === undefined || contentOffset === undefined || contentSizeBytes === undefined)
    throw new LakeError("invalid", `The manifest does not say where a deletion vector lies in ${path}`);
  const blob = await io.storage.readRange(path, contentOffset, contentSizeBytes);
  return new Map([[referencedDataFile, await decoding(path, () => decodeDeletionVector(blob))]]);
}

/** Reads a position delete file or a deletion vector. */
export function readPositionDeletes(io: TableReader, file: DataFile): Promise<PositionDeletes> {
  const read = file.format === "PUFFIN" ? readVector : readDeleteFile;
  return io.cache.load(positionsCacheKey(file), () => read(io, file), positionsMemoryBytes);
}

/** The columns that an equality delete file compares. They still count after they were dropped from the table. */
function equalityFields(file: DataFile, schemas: readonly Schema[]): Field[] {
  return (file.equalityIds ?? []).map((id) => {
    const field = schemas.flatMap((schema) => schema.fields).findLast((each) => each.id === id);
    if (field) return field;
    throw new UnsupportedError(`${file.path} deletes by field ${id}, which is not a top-level column of its table.`, {
      fix: "Compact the table with the engine that wrote it.",
    });
  });
}

/** Neighbouring data files mostly share their delete files, so the set is kept. */
function readDeletedKeys(io: TableReader, files: readonly DataFile[], fields: readonly Field[]): Promise<HashSet> {
  const hashesOf = async (file: DataFile): Promise<Uint32Array> => {
    const parts: Uint32Array[] = [];
    for await (const batch of readRows(io, { file }, fields)) parts.push(hashRows(batch.columns, batch.length));
    return joinWords(parts);
  };
  const build = async (): Promise<HashSet> => {
    const keys = new HashSet(files.reduce((sum, file) => sum + file.recordCount, 0));
    await mapConcurrently(files, READS_AT_ONCE, async (file) => {
      const hashes = await io.cache.load(
        `hashes ${file.path}`,
        () => hashesOf(file),
        (all) => all.byteLength,
      );
      for (let row = 0; row < file.recordCount; row++) keys.add(hashes, row);
    });
    return keys;
  };
  const name = `keys ${files.map(({ path }) => path).join("\n")}`;
  return io.cache.load(name, build, (keys) => keys.memoryBytes + name.length);
}

async function applyEqualityDeletes(
  io: TableReader,
  task: ScanTask,
  files: readonly DataFile[],
  fields: readonly Field[],
  deleted: RowSet,
): Promise<void> {
  const keys = await readDeletedKeys(io, files, fields);
  for await (const { columns, length, positions } of readRows(io, task, fields)) {
    const hashes = hashRows(columns, length);
    for (let row = 0; row < length; row++) if (keys.has(hashes, row)) deleted.add(positions[row]!);
  }
}

export interface DeletedRows {
  /** For each task in turn; undefined where no row is deleted. */
  readonly deleted: (RowSet | undefined)[];
  /** The data files that each delete file takes rows from, or for equality deletes may, by `fileKey`. */
  readonly targets: Map<string, string[]>;
}

/** Resolves deletes of every kind to positions. Each position delete file is read once, however many tasks share it. */
export async function readDeletedRows(
  io: TableReader,
  tasks: readonly ScanTask[],
  schemas: readonly Schema[],
): Promise<DeletedRows> {
  const sets = tasks.map((task) => new RowSet(task.file.recordCount));
  const tasksOf = new Map<DataFile, number[]>();
  for (const [index, task] of tasks.entries()) {
    for (const file of task.deletes) if (!tasksOf.get(file)?.push(index)) tasksOf.set(file, [index]);
  }
  const targets = new Map<string, string[]>();
  await mapConcurrently([...tasksOf], READS_AT_ONCE, async ([file, indexes]) => {
    const byPath = file.content === "position-deletes" ? await readPositionDeletes(io, file) : undefined;
    const hit = indexes.filter((index) => byPath?.has(tasks[index]!.file.path) ?? true);
    if (byPath) for (const index of hit) sets[index]!.addAll(byPath.get(tasks[index]!.file.path)!);
    targets.set(
      fileKey(file),
      hit.map((index) => tasks[index]!.file.path),
    );
  });
  for (const [index, task] of tasks.entries()) {
    const byEquality = task.deletes.filter((file) => file.content === "equality-deletes");
    for (const ids of new Set(byEquality.map((file) => String(file.equalityIds)))) {
      const files = byEquality.filter((file) => String(file.equalityIds) === ids);
      await applyEqualityDeletes(io, task, files, equalityFields(files[0]!, schemas), sets[index]!);
    }
  }
  return { deleted: sets.map((set) => (set.size > 0 ? set : undefined)), targets };
}
