import { isUtf8 } from "node:buffer";
import { LakeError } from "../../../base/index.js";
import { Flaw } from "./cells.js";

export const ENCODING_FIX =
  "Name its encoding, as in --encoding windows-1252 or --encoding utf-16le, or save it as UTF-8.";

/** By their bytes, in hex. With one, a file states its own encoding. */
const BYTE_ORDER_MARKS = Object.entries({ efbbbf: "utf-8", fffe: "utf-16le", feff: "utf-16be" });

export function encodingOf(head: Buffer, asked = "utf-8"): string {
  const marked = BYTE_ORDER_MARKS.find(([mark]) => head.toString("hex", 0, 3).startsWith(mark));
  try {
    const { encoding } = new TextDecoder(asked);
    return marked?.[1] ?? encoding;
  } catch {
    throw new LakeError("usage", `There is no encoding ${asked}.`, {
      fix: "Name one such as utf-8, utf-16le, windows-1250, shift_jis or gbk.",
    });
  }
}

/** The content as UTF-8, without a byte order mark. UTF-8 itself is left for `checkUtf8`, on the threads that read it. */
export async function* decoded(content: AsyncIterable<Buffer>, encoding: string, name: string): AsyncGenerator<Buffer> {
  const decoder = new TextDecoder(encoding, { fatal: true });
  let isFirst = true;
  try {
    for await (const chunk of content) {
      if (encoding !== "utf-8") yield Buffer.from(decoder.decode(chunk, { stream: true }));
      else yield isFirst && chunk.toString("hex", 0, 3) === "efbbbf" ? chunk.subarray(3) : chunk;
      isFirst = false;
    }
    decoder.decode();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ERR_ENCODING_INVALID_ENCODED_DATA") throw error;
    throw new LakeError("invalid", `${name} is not ${encoding.toUpperCase()} text.`, { fix: ENCODING_FIX });
  }
}

/** The bytes are whole lines. */
export function checkUtf8(bytes: Buffer): void {
  if (isUtf8(bytes)) return;
  const lines = bytes.toString("latin1").split(/\r\n?|\n/);
  throw new Flaw(
    lines.findIndex((line) => !isUtf8(Buffer.from(line, "latin1"))) + 1,
    "is not UTF-8 text",
    ENCODING_FIX,
  );
}
