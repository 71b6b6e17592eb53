import { LakeError } from "../../base/index.js";
import { type Properties, type TableMetadata, withoutTrailingSlash } from "../../format/index.js";
import { Confinement, parseLocation } from "../../storage/index.js";
import { displayName, isStorable, SYSTEM_NAMESPACE, type TableName } from "./names.js";

/** S3's limit for a key is 1,024 bytes, and the files' own names need room. */
const MAX_FOLDER_BYTES = 800;
const MAX_SEGMENT_BYTES = 255;
const PATH_PROPERTIES = [
  "write.data.path",
  "write.metadata.path",
  "write.object-storage.path",
  "write.folder-storage.path",
];

/** The folders, besides its location, in which engines are told to put a table's files. */
export function writePaths(properties: Properties = {}): string[] {
  return PATH_PROPERTIES.flatMap((key) => properties[key] ?? []);
}

/** One spelling for each place, with a slash at the end so that a prefix is always a folder above. */
function canonical(url: string): string {
  const location = parseLocation(withoutTrailingSlash(url) || url);
  const path = location.kind === "disk" ? location.path : location.key;
  const segments = path.split("/").filter((segment, index) => segment || (location.kind === "s3" && index > 0));
  // Some engines decode a location, and some take a backslash for a slash.
  if (!isStorable(url) || segments.some((segment) => /(^|\\|%2f|%5c)(\.|%2e){1,2}($|\\|%2f|%5c)|^$/i.test(segment)))
    throw new LakeError("refused", `The location ${JSON.stringify(url)} has a ".", ".." or empty part, or a NUL`);
  return [location.kind === "disk" ? "file://" : `s3://${location.bucket}`, ...segments, ""].join("/");
}

export function isInside(url: string, folder: string): boolean {
  try {
    return canonical(url).startsWith(canonical(folder));
  } catch {
    return false;
  }
}

/** Where tables may lie. */
export class Locations {
  private readonly home: string;
  private readonly confinement: Confinement;

  constructor(
    private readonly warehouse: string,
    allowed: readonly string[],
  ) {
    this.home = canonical(warehouse);
    this.confinement = new Confinement([warehouse, ...allowed], {
      folders: "the warehouse",
      fix: "Leave the location out, or add a folder above it to server.allowed_locations in lake.yaml.",
    });
  }

  /** Directly in the warehouse, so that no table can take a folder that a later one would need above it. */
  forNew(name: TableName, uuid: string): string {
    const readable = displayName(name)
      .normalize("NFKD")
      .replace(/\p{Mark}/gu, "")
      .replace(/[^A-Za-z0-9_.-]+/g, "_")
      .replace(/\.{2,}/g, ".")
      // Hadoop takes a leading dot or underscore for a hidden file.
      .replace(/^[._-]+/, "");
    return `${this.warehouse}/${readable.slice(0, 80) || "table"}-${uuid.slice(-12)}`;
  }

  check(url: string): string {
    const place = canonical(url);
    this.confinement.checkBelow(url);
    return place;
  }

  /** The canonical form of a table's or view's folder. Those in the warehouse that start with `_lake` are Lake's. */
  folder(url: string, isForClient: boolean): string {
    const folder = this.check(url);
    const isLong = (text: string, limit: number): boolean => Buffer.byteLength(text) > limit;
    if (isLong(url, MAX_FOLDER_BYTES) || folder.split("/").some((segment) => isLong(segment, MAX_SEGMENT_BYTES)))
      throw new LakeError(
        "invalid",
        `A location can take ${MAX_FOLDER_BYTES} bytes, and each part ${MAX_SEGMENT_BYTES}`,
      );
    if (this.home.startsWith(folder) || (isForClient && folder.startsWith(this.home + SYSTEM_NAMESPACE)))
      throw new LakeError("refused", `The location ${url} overlaps Lake's own files`, { fix: "Choose another." });
    return folder;
  }

  /** Checks the locations that `after` holds and `before` did not. Lake may come to read or write them. */
  checkPointers(before: TableMetadata | undefined, after: TableMetadata): void {
    const pointers = (table: TableMetadata): (string | undefined)[] => [
      ...table.snapshots.flatMap((snapshot) => [snapshot["manifest-list"], ...(snapshot.manifests ?? [])]),
      ...[...(table.statistics ?? []), ...(table["partition-statistics"] ?? [])].map((file) => file["statistics-path"]),
      ...writePaths(table.properties),
    ];
    const known = new Set(before && pointers(before));
    for (const url of pointers(after)) if (url !== undefined && !known.has(url)) this.check(url);
  }
}
