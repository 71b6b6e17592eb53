import { isLakeError, mapConcurrently, messageOf } from "../../base/index.js";
import { fileNumber, readMetadataFile } from "../../catalog/index.js";
import { findSnapshot, type TableMetadata } from "../../format/index.js";
import { liveEntries, READS_AT_ONCE, readManifests, tableReader } from "../../reader/index.js";
import type { Storage } from "../../storage/index.js";
import { isMetadataFile, nameOf } from "../table-files.js";

/** What a metadata file says of its place among the others of its table or view. */
export interface Version {
  readonly url: string;
  readonly number: number;
  readonly kind: "table" | "view";
  readonly uuid: string;
  readonly location: string;
  /** From inside the file, since a copy of the warehouse has lost its files' times. */
  readonly atMs: number;
  /** The files that it follows. */
  readonly log: readonly string[];
}

/** The metadata files of one table's or view's folder. */
export interface Folder {
  readonly url: string;
  readonly versions: readonly Version[];
  readonly unreadable: readonly string[];
}

/** Numbers start over from where a backup was restored, so the time decides between files that none follows. */
export function latestOf(versions: readonly Version[]): Version | undefined {
  const followed = new Set(versions.flatMap(({ log }) => log.map(nameOf)));
  const tips = versions.filter(({ url }) => !followed.has(nameOf(url)));
  return tips.sort((a, b) => b.atMs - a.atMs || b.number - a.number)[0];
}

/** One listing of the places where tables lie, and what it shows of each. */
export class WarehouseScan {
  private constructor(
    private readonly storage: Storage,
    private readonly sizes: ReadonlyMap<string, number>,
  ) {}

  static async of(storage: Storage, roots: readonly string[]): Promise<WarehouseScan> {
    const sizes = new Map<string, number>();
    for (const root of roots) for await (const { url, sizeBytes } of storage.list(root)) sizes.set(url, sizeBytes);
    return new WarehouseScan(storage, sizes);
  }

  async folders(): Promise<Folder[]> {
    const byFolder = new Map<string, string[]>();
    for (const url of this.sizes.keys()) {
      const folder = isMetadataFile(url) ? /^(.+)\/metadata\/[^/]+$/.exec(url)?.[1] : undefined;
      if (folder) byFolder.set(folder, [...(byFolder.get(folder) ?? []), url]);
    }
    return mapConcurrently([...byFolder].sort(), READS_AT_ONCE, async ([url, files]) => {
      const read = await mapConcurrently(files, 1, (file) => this.version(file));
      return { url, versions: read.flatMap((each) => each ?? []), unreadable: files.filter((_, at) => !read[at]) };
    });
  }

  /** Undefined if the file is missing or damaged. */
  async version(url: string): Promise<Version | undefined> {
    const metadata = await readMetadataFile(this.storage, url).catch((error: unknown) => {
      if (!isLakeError(error, "not-found", "invalid")) throw error;
    });
    if (!metadata) return undefined;
    const file = { url, number: fileNumber(url), location: metadata.location };
    if (!("table-uuid" in metadata)) {
      const atMs = Math.max(0, ...metadata["version-log"].map((entry) => entry["timestamp-ms"]));
      return { ...file, kind: "view", uuid: metadata["view-uuid"].toLowerCase(), atMs, log: [] };
    }
    const log = metadata["metadata-log"].map((entry) => entry["metadata-file"]);
    return {
      ...file,
      kind: "table",
      uuid: metadata["table-uuid"].toLowerCase(),
      atMs: metadata["last-updated-ms"],
      log,
    };
  }

  /** What is wrong with the files that its branches and tags read, a sentence for each. */
  async faultsOf({ url }: Version): Promise<string[]> {
    const metadata = await readMetadataFile(this.storage, url);
    try {
      return "table-uuid" in metadata ? await this.dataFaults(metadata) : [];
    } catch (error) {
      if (!isLakeError(error, "not-found", "invalid")) throw error;
      return [messageOf(error)];
    }
  }

  private async dataFaults(metadata: TableMetadata): Promise<string[]> {
    const io = tableReader(this.storage);
    const expected = new Map<string, number>();
    for (const ref of Object.values(metadata.refs))
      for (const { file } of liveEntries(await readManifests(io, findSnapshot(metadata, ref["snapshot-id"]))))
        expected.set(file.path, file.sizeBytes);
    const faults = await mapConcurrently([...expected], READS_AT_ONCE, async ([path, sizeBytes]) => {
      try {
        return (this.sizes.get(path) ?? (await this.storage.size(path))) < sizeBytes ? [`${path} is cut short`] : [];
      } catch (error) {
        // An imported file may lie where Lake does not look, and engines still read it.
        if (isLakeError(error, "refused")) return [];
        if (isLakeError(error, "not-found")) return [`${path} is missing`];
        throw error;
      }
    });
    return faults.flat();
  }
}
