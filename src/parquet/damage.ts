import { isLakeError, LakeError, messageOf } from "../base/index.js";

/** A file or a type that is sound, but that Lake cannot read or write exactly. */
export class UnsupportedError extends LakeError {
  constructor(message: string, details: { fix?: string | undefined; cause?: unknown } = {}) {
    super("invalid", message, details);
  }
}

/** Guards what only bad bytes can make false. `decoding` adds where they are. */
export function check(holds: unknown, fault: string): asserts holds {
  if (!holds) throw new Error(fault);
}

/**
 * Runs a decoder. Whatever it trips over, such as a read past the end of a page, is a fault of the bytes. What it
 * declines on purpose, with an error of Lake's, is not.
 */
export function decoding<T>(what: string, decode: () => T): T {
  try {
    return decode();
  } catch (cause) {
    const message = `Cannot read ${what}: ${messageOf(cause).replace(/\.$/, "")}.`;
    if (isLakeError(cause)) throw new UnsupportedError(message, { cause, fix: cause.fix });
    const fix = "The file is damaged: restore it, or write its table again.";
    throw new LakeError("invalid", message, { cause, fix });
  }
}
