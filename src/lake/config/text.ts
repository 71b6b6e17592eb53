import { readFile, stat } from "node:fs/promises";
import { formatBytes, LakeError, messageOf } from "../../base/index.js";

const LARGEST_BYTES = 4 * 1024 * 1024;

/** As YAML's specification has it: a file starts with a byte order mark or with ASCII. */
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return "utf-16be";
  return "utf-8";
}

/** Undoes what editors, Windows and copying from a web page do to a file. Lines keep their numbers. */
export function configText(bytes: Uint8Array): string {
  return new TextDecoder(encodingOf(bytes), { fatal: true })
    .decode(bytes)
    .replace(/\r+\n|\r/g, "\n")
    .replace(/^[\ufeff\u200b]+/gm, "")
    .replace(/(?<=^[ \u00a0]{0,200}-?|:)\u00a0+/gm, (spaces) => " ".repeat(spaces.length))
    .replace(/^```\w*$/gm, "")
    .replaceAll("\u001a", "");
}

export async function readConfigText(path: string): Promise<string> {
  try {
    if ((await stat(path)).size > LARGEST_BYTES) throw new Error(`it is larger than ${formatBytes(LARGEST_BYTES)}`);
    return configText(await readFile(path));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT")
      throw new LakeError("usage", `There is no ${path}.`, {
        fix: "Write one with `lake init postgres://user@host/database`, or name another with --config.",
      });
    if (code === "ERR_ENCODING_INVALID_ENCODED_DATA")
      throw new LakeError("usage", `${path} is not UTF-8 text.`, { fix: "Save it again as UTF-8." });
    throw new LakeError("usage", `Cannot read ${path}: ${code === "EISDIR" ? "it is a folder" : messageOf(error)}.`, {
      fix: "Name a readable lake.yaml with --config.",
    });
  }
}
