import { StateKind } from "../../catalog/index.js";
import type { Reader } from "../../console/index.js";
import { shape } from "../../format/index.js";

export const READERS_PREFIX = "readers/";
const KEEP_MS = 90 * 24 * 3_600_000;
const MAX_READERS_OF_NAME = 20;
const MAX_READERS_OF_TABLE = 200;

export const OTHERS = { caller: "", client: "", address: "" } as const;

const { listOf, natural, number, object, text } = shape;
const readReader = object({
  suffix: text,
  caller: text,
  client: text,
  address: text,
  loads: natural,
  firstAtMs: number,
  lastAtMs: number,
});

export const READERS: StateKind<{ readonly readers: readonly Reader[] }> = new StateKind(
  1,
  object({ readers: listOf(readReader) }),
);

/**
 * Sums the entries of each reader, latest first. Those for whom there is no room are summed up as OTHERS and not
 * dropped, so that a crowd on one name never makes another look unread.
 */
export function mergeReaders(entries: readonly Reader[], nowMs: number): Reader[] {
  const merged = new Map<string, Reader>();
  const countBySuffix = new Map<string, number>();
  const keyOf = ({ suffix, caller, client, address }: Reader): string =>
    JSON.stringify([suffix, caller, client, address]);
  for (const entry of entries.toSorted((a, b) => b.lastAtMs - a.lastAtMs)) {
    if (nowMs - entry.lastAtMs > KEEP_MS) break;
    const count = countBySuffix.get(entry.suffix) ?? 0;
    const hasRoom = count < MAX_READERS_OF_NAME && merged.size < MAX_READERS_OF_TABLE;
    const reader = hasRoom || merged.has(keyOf(entry)) ? entry : { ...entry, ...OTHERS };
    const later = merged.get(keyOf(reader));
    // Refs come and go without end, while a table has only so many versions.
    if (!later && merged.size >= MAX_READERS_OF_TABLE && reader.suffix.startsWith("@")) continue;
    if (!later) countBySuffix.set(reader.suffix, count + 1);
    merged.set(
      keyOf(reader),
      later
        ? { ...later, loads: later.loads + reader.loads, firstAtMs: Math.min(later.firstAtMs, reader.firstAtMs) }
        : reader,
    );
  }
  return [...merged.values()];
}
