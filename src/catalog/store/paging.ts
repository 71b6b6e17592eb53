import { LakeError } from "../../base/index.js";
import type { Page, PageRequest } from "../model/catalog.js";
import { isStorable } from "../model/names.js";

/** A row's key, and how many of that row's items were sent. A key, unlike an offset, costs the same on every page. */
type Position = readonly [key: string, sent: number];

function positionOf(token: string | undefined): Position {
  if (!token) return ["", 0];
  const match = /^(\d{1,9}) (.*)$/s.exec(Buffer.from(token, "base64url").toString());
  if (match && isStorable(match[2]!)) return [match[2]!, Number(match[1])];
  throw new LakeError("invalid", "The page token is not one that this catalog gave out");
}

export interface PagedRow<T> {
  readonly key: string;
  /** At least one. */
  readonly items: readonly T[];
}

/** `read` gives rows in order of key, from that key on. */
export async function readPage<T>(
  request: PageRequest | undefined,
  read: (fromKey: string, limit: number) => Promise<PagedRow<T>[]>,
): Promise<Page<T>> {
  const size = Math.min(request?.size ?? 2 ** 30, 2 ** 30);
  if (!(Number.isInteger(size) && size > 0)) throw new LakeError("invalid", "A page size must be at least 1");
  const [fromKey, sent] = positionOf(request?.token);
  const items: T[] = [];
  for (const row of await read(fromKey, size + 2)) {
    for (let index = row.key === fromKey ? sent : 0; index < row.items.length; index++) {
      if (items.length === size) return { items, nextToken: Buffer.from(`${index} ${row.key}`).toString("base64url") };
      items.push(row.items[index]!);
    }
  }
  return { items };
}
