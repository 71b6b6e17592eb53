import { LakeError } from "../base/index.js";
import { type DataFile, decodeDeletionVector, encodeDeletionVector, RowSet } from "../format/index.js";
import { touchedFiles } from "./delete-changes.js";
import type { EditState } from "./edit-state.js";
import { type LiveFile, liveFile } from "./snapshot-state.js";

/** An unfinished edit as plain data, for another thread. It is not a stored format. */
export interface SavedEdit {
  readonly parentId: bigint | undefined;
  readonly added: readonly DataFile[];
  readonly removed: readonly string[];
  /** The newly deleted positions of each data file, as a compressed bitmap. */
  readonly deleted: ReadonlyMap<string, Uint8Array>;
  /** The files to remove if the edit is given up. */
  readonly written: readonly string[];
}

type EditView = Pick<EditState, "parent" | "base" | "files">;

export function saveEdit(edit: EditView, written: readonly string[]): SavedEdit {
  const { base, files } = edit;
  const bitmapOf = ({ file, deleted }: LiveFile): Uint8Array =>
    new Uint8Array(encodeDeletionVector(deleted!.positions(base.files.get(file.path)?.deleted)));
  return {
    parentId: edit.parent?.["snapshot-id"],
    added: [...files.values()].map(({ file }) => file).filter(({ path }) => !base.files.has(path)),
    removed: [...base.files.keys()].filter((path) => !files.has(path)),
    deleted: new Map(touchedFiles(edit).map((live) => [live.file.path, bitmapOf(live)])),
    written,
  };
}

export function withDeleted(live: LiveFile, positions: ArrayLike<number>): LiveFile {
  const deleted = (live.deleted?.copy() ?? new RowSet(live.file.recordCount)).addAll(positions);
  return deleted.size === 0 ? live : liveFile(live, deleted);
}

/** The data files that the edit had. */
export function restoreEdit(
  { parent, base }: Omit<EditView, "files">,
  saved: SavedEdit,
  location: string,
): Map<string, LiveFile> {
  if (saved.parentId !== parent?.["snapshot-id"])
    throw new LakeError(
      "conflict",
      `Another writer changed the table at ${location} while an edit of it was set aside`,
    );
  const files = new Map(base.files);
  for (const path of saved.removed) files.delete(path);
  for (const file of saved.added) files.set(file.path, liveFile({ file }));
  for (const [path, bitmap] of saved.deleted)
    files.set(path, withDeleted(files.get(path)!, decodeDeletionVector(bitmap)));
  return files;
}
