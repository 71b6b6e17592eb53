import { randomBytes } from "node:crypto";
import { type FileHandle, open, opendir, readFile, rename, stat, unlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { invariant, isLakeError, LakeError, messageOf } from "../base/index.js";
import { joinLocation, parseLocation } from "./location.js";
import { fileModeIn, makePrivateFolder } from "./permissions.js";
import type { Backend, FileSink, StoredFile } from "./storage.js";

const REMEMBERED_FOLDERS = 10_000;
const PASSING_FAULTS = new Set(["EAGAIN", "EBUSY", "EINTR", "EIO", "EMFILE", "ENFILE", "ESTALE", "ETIMEDOUT"]);

function codeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? "";
}

function diskError(error: unknown, verb: string, path: string): LakeError {
  if (isLakeError(error)) return error;
  const code = codeOf(error);
  const fail = (kind: LakeError["kind"], why: string, fix?: string): LakeError =>
    new LakeError(kind, `Cannot ${verb} ${path}: ${why}`, { fix, cause: error });
  if (verb !== "write" && (code === "ENOENT" || code === "ENOTDIR")) return fail("not-found", "there is no such file");
  if (verb === "read" && code === "EISDIR") return fail("invalid", "it is a folder");
  if (verb === "read" && code === "ENAMETOOLONG") return fail("invalid", "its name is too long");
  if (code === "ENOSPC" || code === "EDQUOT") return fail("unavailable", "the disk is full", "Free some space on it.");
  if (code === "EACCES" || code === "EPERM" || code === "EROFS")
    return fail("failed", "permission denied", "Give Lake's user the right to it, or choose another folder.");
  if (code === "ENOTDIR" || code === "EEXIST")
    return fail("failed", "a part of the path is a file, not a folder", "Move that file, or choose another folder.");
  return fail(PASSING_FAULTS.has(code) ? "unavailable" : "failed", messageOf(error));
}

async function atPath<T>(url: string, verb: string, action: (path: string) => Promise<T>): Promise<T> {
  const location = parseLocation(url);
  invariant(location.kind === "disk", `${url} is on disk`);
  try {
    return await action(location.path);
  } catch (error) {
    throw diskError(error, verb, location.path);
  }
}

async function withHandle<T>(path: string, action: (handle: FileHandle) => Promise<T>): Promise<T> {
  const handle = await open(path, "r");
  try {
    return await action(handle);
  } finally {
    await handle.close();
  }
}

async function syncFolder(folder: string): Promise<void> {
  await withHandle(folder, (handle) => handle.sync()).catch((error: unknown) => {
    // Some file systems cannot sync a folder, and a folder that we may not read is not one that we made.
    if (!["EACCES", "EINVAL", "ENOTSUP", "EPERM", "EROFS"].includes(codeOf(error))) throw error;
  });
}

function unlessMissing(error: unknown): undefined {
  if (!isLakeError(error, "not-found")) throw error;
}

export class DiskStorage implements Backend {
  private readonly durableFolders = new Set<string>();

  read(url: string): Promise<Uint8Array> {
    return atPath(url, "read", (path) => readFile(path));
  }

  readRange(url: string, offset: number, lengthBytes: number): Promise<Uint8Array> {
    return atPath(url, "read", (path) =>
      withHandle(path, async (handle) => {
        const bytes = Buffer.allocUnsafeSlow(lengthBytes);
        for (let done = 0; done < lengthBytes; ) {
          const { bytesRead } = await handle.read(bytes, done, lengthBytes - done, offset + done);
          if (bytesRead === 0) throw new LakeError("invalid", `${url} ends before byte ${offset + lengthBytes}`);
          done += bytesRead;
        }
        return bytes;
      }),
    );
  }

  create(url: string): Promise<FileSink> {
    return atPath(url, "write", async (path) => {
      await this.makeFolder(dirname(path));
      const partial = join(dirname(path), `.${randomBytes(8).toString("hex")}.partial`);
      const handle = await open(partial, "wx", await fileModeIn(dirname(path)));
      let settled = false;
      return {
        write: (bytes) => atPath(url, "write", () => handle.writeFile(bytes)),
        close: () =>
          atPath(url, "write", async () => {
            await handle.sync();
            await handle.close();
            await rename(partial, path);
            settled = true;
            await syncFolder(dirname(path));
          }),
        abort: async () => {
          if (!settled) await Promise.allSettled([handle.close(), unlink(partial)]);
          settled = true;
        },
      };
    });
  }

  size(url: string): Promise<number> {
    return atPath(url, "read", async (path) => (await stat(path)).size);
  }

  async *list(folder: string): AsyncIterable<StoredFile> {
    const entries = await atPath(folder, "list", (path) => opendir(path)).catch(unlessMissing);
    for await (const entry of entries ?? []) {
      const url = joinLocation(folder, entry.name);
      if (entry.isDirectory()) yield* this.list(url);
      else {
        const facts = await atPath(url, "list", (path) => stat(path)).catch(unlessMissing);
        if (facts?.isFile()) yield { url, sizeBytes: facts.size, modifiedMs: facts.mtimeMs };
      }
    }
  }

  async delete(url: string): Promise<void> {
    await atPath(url, "delete", (path) => unlink(path)).catch(unlessMissing);
  }

  /** A file that was not finished is in the listing, and goes as any unused one does. */
  async abortIdleUploads(): Promise<void> {}

  close(): void {
    this.durableFolders.clear();
  }

  /** Syncs the way to a folder also when another writer made it, since that one may not have got so far. */
  private async makeFolder(folder: string): Promise<void> {
    const made = await makePrivateFolder(folder);
    if (!made && this.durableFolders.has(folder)) return;
    for (let child = folder; child !== dirname(child); child = dirname(child)) await syncFolder(dirname(child));
    if (this.durableFolders.size >= REMEMBERED_FOLDERS) this.durableFolders.clear();
    this.durableFolders.add(folder);
  }
}
