import { randomUUID } from "node:crypto";
import { mapConcurrently } from "../../base/index.js";
import type { StateChange } from "../../catalog/index.js";
import type { Lsn } from "../../postgres/index.js";
import type { Storage } from "../../storage/index.js";
import type { Entry } from "../apply/change-log.js";
import type { MirrorState } from "./store.js";

/** One commit's changes of one table. Its state row has the entries, which point into one file for their rows. */
export interface SpoolPiece {
  readonly key: `spool/${string}`;
  readonly entries: readonly Entry[];
}

/** Outside every table's folder, where no engine looks for orphans. */
export function spoolFolder(warehouse: string, slot: string): string {
  return `${warehouse}/_lake_spool/${slot}`;
}

/** Fails quietly: what stays behind is an orphan, not a fault. */
export async function removeFolder(
  storage: Storage,
  folder: string,
  keep: ReadonlySet<string> = new Set(),
): Promise<void> {
  try {
    const urls: string[] = [];
    for await (const { url } of storage.list(folder)) if (!keep.has(url)) urls.push(url);
    await mapConcurrently(urls, 8, (url) => storage.delete(url));
  } catch {
    return;
  }
}

export function filesOf(pieces: readonly Pick<SpoolPiece, "entries">[]): Set<string> {
  const rows = pieces.flatMap(({ entries }) => entries.filter((entry) => entry.kind === "rows"));
  return new Set(rows.flatMap(({ frames }) => ("url" in frames ? [frames.url] : [])));
}

/** The changes of tables that are being refreshed. They commit with the position, so the slot need not keep them. */
export class Spools {
  private readonly pieces = new Map<number, SpoolPiece[]>();

  constructor(
    private readonly state: MirrorState,
    private readonly storage: Storage,
    private readonly folder: string,
  ) {}

  /** Also removes the files of commits that never happened. */
  async load(): Promise<void> {
    for (const { key, value } of await this.state.list("spool/")) {
      this.add(Number(key.split("/")[1]), { key, entries: value.entries });
    }
    await removeFolder(this.storage, this.folder, filesOf([...this.pieces.values()].flat()));
  }

  count(oid: number): number {
    return this.pieces.get(oid)?.length ?? 0;
  }

  entries(oid: number, fromPiece = 0): Entry[] {
    return (this.pieces.get(oid) ?? []).slice(fromPiece).flatMap(({ entries }) => entries);
  }

  /** The piece counts only once its row is committed, and it is added. */
  async write(
    oid: number,
    position: Lsn,
    store: (url: string) => Promise<readonly Entry[]>,
  ): Promise<{ piece: SpoolPiece; row: StateChange }> {
    const key = `spool/${oid}/${position.toString(16).padStart(16, "0")}` as const;
    const entries = await store(`${this.folder}/${randomUUID()}.frames`);
    return { piece: { key, entries }, row: this.state.change(key, { entries }) };
  }

  add(oid: number, piece: SpoolPiece): void {
    if (!this.pieces.get(oid)?.push(piece)) this.pieces.set(oid, [piece]);
  }

  removal(oid: number): StateChange[] {
    return (this.pieces.get(oid) ?? []).map(({ key }) => this.state.change(key, undefined));
  }

  /** After their removal has been committed. */
  async clear(oid: number): Promise<void> {
    const files = [...filesOf(this.pieces.get(oid) ?? [])];
    this.pieces.delete(oid);
    await mapConcurrently(files, 8, (url) => this.storage.delete(url)).catch(() => undefined);
  }
}
