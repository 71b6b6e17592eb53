import { mapConcurrently } from "../base/index.js";
import { type DataFile, fileKey, partitionKey } from "../format/index.js";
import {
  joinWords,
  liveEntries,
  positionsCacheKey,
  positionsMemoryBytes,
  READS_AT_ONCE,
  readPositionDeletes,
} from "../reader/index.js";
import { writeDeletionVectors, writePositionDeletes } from "./delete-files.js";
import type { EditState } from "./edit-state.js";
import { dueForMerge, groupBy, pack } from "./grouping.js";
import type { LiveFile } from "./snapshot-state.js";

/** Delete files of fewer rows are folded into newer ones. Larger ones are left to compaction. */
const SMALL_DELETE_ROWS = 65_536;
const PARTITIONS_AT_ONCE = 8;
/** Merged delete files cover a range of paths each, so that the reader of a data file opens only one of them. */
export const MERGED_DELETE_ROWS = 2 ** 20;

export interface DeleteChanges {
  readonly added: readonly DataFile[];
  readonly removed: readonly DataFile[];
  /** Of all delete files that the snapshot will have. */
  readonly targets: ReadonlyMap<string, readonly string[]>;
}

interface Written {
  readonly added: readonly { readonly file: DataFile; readonly targets: readonly string[] }[];
  readonly replaced: readonly DataFile[];
}

function liveTargets({ base, files }: EditState, deletes: DataFile): string[] {
  return (base.targets.get(fileKey(deletes)) ?? []).filter((path) => files.has(path));
}

/**
 * A reader opens every delete file of a partition for each of its data files. So the new file takes in the small
 * earlier ones from time to time, which keeps their number low at the cost of no further file.
 */
async function writePartition(
  state: EditState,
  touched: readonly LiveFile[],
  earlier: readonly DataFile[],
): Promise<Written> {
  const { io, base } = state;
  const parts = new Map(
    touched.map(({ file, deleted }) => [file.path, [deleted!.positions(base.files.get(file.path)?.deleted)]]),
  );
  const replaced = dueForMerge(earlier, (file) => file.recordCount, SMALL_DELETE_ROWS);
  await mapConcurrently(replaced, READS_AT_ONCE, async (file) => {
    const byPath = await readPositionDeletes(io, file);
    for (const path of liveTargets(state, file)) parts.set(path, [...(parts.get(path) ?? []), byPath.get(path)!]);
    io.cache.delete(positionsCacheKey(file));
  });
  const deletes = new Map(
    [...parts].map(([path, each]) => [path, replaced.length > 0 ? joinWords(each).toSorted() : each[0]!]),
  );
  const file = await writePositionDeletes(
    io.storage,
    state.newUrl("data", "-deletes.parquet"),
    touched[0]!.file,
    deletes,
  );
  if (file.recordCount < SMALL_DELETE_ROWS)
    io.cache.set(positionsCacheKey(file), deletes, positionsMemoryBytes(deletes));
  return { added: [{ file, targets: [...deletes.keys()] }], replaced };
}

async function writeForFormat2(
  state: EditState,
  touched: readonly LiveFile[],
  earlier: readonly DataFile[],
): Promise<Written> {
  const earlierIn = groupBy(earlier, partitionKey);
  const partitions = [...groupBy(touched, ({ file }) => partitionKey(file))];
  const written = await mapConcurrently(partitions, PARTITIONS_AT_ONCE, ([key, files]) =>
    writePartition(state, files, earlierIn.get(key) ?? []),
  );
  return { added: written.flatMap(({ added }) => added), replaced: written.flatMap(({ replaced }) => replaced) };
}

/** Delete files from before an upgrade become vectors too. */
async function writeForFormat3(
  state: EditState,
  touched: readonly LiveFile[],
  earlier: readonly DataFile[],
): Promise<Written> {
  const paths = new Set(touched.map(({ file }) => file.path));
  for (const file of earlier)
    if (file.format !== "PUFFIN") for (const path of liveTargets(state, file)) paths.add(path);
  const files = [...paths].map((path) => state.files.get(path)!).filter(({ deleted }) => deleted);
  const vectors =
    files.length === 0
      ? []
      : await writeDeletionVectors(state.io.storage, state.newUrl("data", "-deletes.puffin"), files);
  return {
    added: vectors.map((file) => ({ file, targets: [file.referencedDataFile!] })),
    replaced: earlier.filter((file) => file.format !== "PUFFIN" || paths.has(file.referencedDataFile!)),
  };
}

/** The data files in which the edit has deleted rows. */
export function touchedFiles({ base, files }: Pick<EditState, "base" | "files">): LiveFile[] {
  return [...files.values()].filter(
    ({ file, deleted }) => (deleted?.size ?? 0) > (base.files.get(file.path)?.deleted?.size ?? 0),
  );
}

/** Writes the edit's deletes, and tells which earlier delete files they replace or that have no data file left. */
export async function writeDeletes(state: EditState): Promise<DeleteChanges> {
  const { base, files } = state;
  const before = liveEntries(base.manifests.filter(({ file }) => file.content === "deletes")).map(({ file }) => file);
  const kept = new Set(before.filter((file) => base.targets.get(fileKey(file))?.some((path) => files.has(path))));
  const byPosition = [...kept].filter((file) => file.content === "position-deletes");
  const { added, replaced } = await (state.formatVersion >= 3 ? writeForFormat3 : writeForFormat2)(
    state,
    touchedFiles(state),
    byPosition,
  );
  for (const file of replaced) kept.delete(file);
  const targets = new Map([...kept].map(fileKey).map((key) => [key, base.targets.get(key)!]));
  for (const each of added) targets.set(fileKey(each.file), each.targets);
  return { added: added.map(({ file }) => file), removed: before.filter((file) => !kept.has(file)), targets };
}

/** Writes all of the snapshot's deletes anew, in place of every earlier delete file. */
export async function mergeDeletes(state: EditState): Promise<DeleteChanges> {
  const { io, base } = state;
  const files = [...state.files.values()].filter(({ deleted }) => deleted);
  files.sort((a, b) => (a.file.path < b.file.path ? -1 : 1));
  const write = async (some: readonly LiveFile[]): Promise<Written["added"]> => {
    const deletes = new Map(some.map(({ file, deleted }) => [file.path, deleted!.positions()]));
    const url = state.newUrl("data", "-deletes.parquet");
    return [
      { file: await writePositionDeletes(io.storage, url, some[0]!.file, deletes), targets: [...deletes.keys()] },
    ];
  };
  const ranges = [...groupBy(files, ({ file }) => partitionKey(file)).values()].flatMap((alike) =>
    pack(alike, ({ deleted }) => deleted!.size, MERGED_DELETE_ROWS),
  );
  const added =
    state.formatVersion >= 3
      ? (await writeForFormat3(state, files, [])).added
      : (await mapConcurrently(ranges, PARTITIONS_AT_ONCE, write)).flat();
  return {
    added: added.map(({ file }) => file),
    removed: liveEntries(base.manifests.filter(({ file }) => file.content === "deletes")).map(({ file }) => file),
    targets: new Map(added.map(({ file, targets }) => [fileKey(file), targets])),
  };
}
