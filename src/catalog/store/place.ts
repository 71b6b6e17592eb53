import { statSync } from "node:fs";
import { hostname } from "node:os";
import type { Place } from "../model/owner.js";

/** Stays the same through a rename, and in each container that mounts the file. Undefined if there is none. */
export function fileMark(path: string): string | undefined {
  const facts = statSync(path, { bigint: true, throwIfNoEntry: false });
  return facts && `inode ${facts.ino} ${facts.birthtimeNs}`;
}

/** Whether this machine can see that the catalog is no longer there. */
export function isVacated({ file, marks }: Place): boolean {
  return file?.host === hostname() && !marks.includes(fileMark(file.path) ?? "");
}
