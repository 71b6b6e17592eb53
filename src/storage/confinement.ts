import { lstatSync } from "node:fs";
import { LakeError } from "../base/index.js";
import { parseLocation } from "./location.js";
import type { Storage } from "./storage.js";

/** How a refusal speaks of the folders. */
export interface Wording {
  readonly folders: string;
  readonly fix: string;
}

const ALLOWED_LOCATIONS: Wording = {
  folders: "the warehouse",
  fix: "To let Lake use it, add a folder above it to server.allowed_locations in lake.yaml.",
};

/** The first part is the bucket, or empty on disk. */
function partsOf(url: string): string[] {
  const location = parseLocation(url);
  if (location.kind === "disk") return ["", ...location.path.split("/").filter((part) => part && part !== ".")];
  const parts = [location.bucket, ...location.key.split("/")];
  return parts.at(-1) === "" ? parts.slice(0, -1) : parts;
}

/** A root may be a symbolic link itself, but one below it could lead anywhere. */
function checkNoLink(parts: readonly string[], rootLength: number): void {
  for (let length = rootLength + 1; length <= parts.length; length++) {
    const path = parts.slice(0, length).join("/");
    try {
      if (!lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) continue;
    } catch {
      return;
    }
    throw new LakeError("refused", `${path} is a symbolic link, which Lake does not follow`, {
      fix: "Use the real path, and add a folder above it to server.allowed_locations in lake.yaml.",
    });
  }
}

/** Some folders, and the test of whether a location lies in them. Each check throws "refused" if it does not. */
export class Confinement {
  /** The deepest first. */
  private readonly roots: readonly (readonly string[])[];

  constructor(
    folders: readonly string[],
    private readonly wording: Wording = ALLOWED_LOCATIONS,
  ) {
    this.roots = folders.map(partsOf).sort((a, b) => b.length - a.length);
  }

  checkBelow(url: string): void {
    const parts = partsOf(url);
    this.checkFolder(url, parts.slice(0, -1));
    if (parts[0] === "") checkNoLink(parts, parts.length - 1);
  }

  /** Passes a file that is a link, since deleting one does not follow it. */
  checkParent(url: string): void {
    this.checkFolder(url, partsOf(url).slice(0, -1));
  }

  /** Passes the folders themselves too. */
  checkWithin(url: string): void {
    this.checkFolder(url, partsOf(url));
  }

  private checkFolder(url: string, parts: readonly string[]): void {
    const root = this.roots.find((each) => each.every((part, index) => part === parts[index]));
    // DuckDB, which opens data files by itself, takes a backslash for a slash in some paths.
    if (!root || /[/\\]\.\.([/\\]|$)/.test(url)) {
      const { folders, fix } = this.wording;
      throw new LakeError("refused", `The location ${url} is not inside ${folders}`, { fix });
    }
    if (root[0] === "") checkNoLink(parts, root.length);
  }
}

/**
 * A storage that refuses every location outside the folders. The paths in manifests are clients' words, which no commit
 * checks, so whatever follows them gets its files from one of these.
 */
export function confine(storage: Storage, folders: readonly string[], wording?: Wording): Storage {
  const confinement = new Confinement(folders, wording);
  const below = (url: string): string => {
    confinement.checkBelow(url);
    return url;
  };
  return {
    checkReach: (url) => storage.checkReach(below(url)),
    read: async (url) => storage.read(below(url)),
    readRange: async (url, offset, lengthBytes) => storage.readRange(below(url), offset, lengthBytes),
    write: async (url, bytes) => storage.write(below(url), bytes),
    create: async (url) => storage.create(below(url)),
    size: async (url) => storage.size(below(url)),
    async delete(url) {
      confinement.checkParent(url);
      await storage.delete(url);
    },
    async *list(folder) {
      confinement.checkWithin(folder);
      yield* storage.list(folder);
    },
    async abortIdleUploads(folder, idleSinceMs) {
      confinement.checkWithin(folder);
      await storage.abortIdleUploads(folder, idleSinceMs);
    },
    async checkWritable(folder) {
      confinement.checkWithin(folder);
      await storage.checkWritable(folder);
    },
    close: () => storage.close(),
  };
}
