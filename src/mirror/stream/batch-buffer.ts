import { randomBytes, randomUUID } from "node:crypto";
import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Relation } from "../../postgres/index.js";
import { crypt, FRAME_HEADER_BYTES, type Rows, STAMP_NUMBERS, type StreamEntry } from "../apply/change-log.js";

const FIRST_RUN_BYTES = 1024;
const RUN_BYTES = 2 * 1024 * 1024;

interface OpenRun {
  readonly relation: Relation;
  bytes: Buffer;
  length: number;
  count: number;
  stamps?: number[];
}

/** The stream since the last commit. Past its memory limit, as in a large transaction, rows move to a local file. */
export class BatchBuffer {
  sizeBytes = 0;
  spillFile: string | undefined;
  /** In a mirror that keeps a history, that of the transaction which is being received. */
  stamp: readonly [xid: number, atUs: number, seq: number] | undefined;
  private readonly entries: StreamEntry[] = [];
  /** Rows of different tables commute, so each table has a run that stays open until something else comes between. */
  private readonly open = new Map<number, OpenRun>();
  private readonly spillFolder: string;
  private readonly limitBytes: number;
  private spilledBytes = 0;
  private spilledEntries = 0;
  private fileBytes = 0;

  constructor(spillFolder: string, limitBytes: number) {
    this.spillFolder = spillFolder;
    this.limitBytes = limitBytes;
  }

  get isEmpty(): boolean {
    return this.entries.length === 0 && this.open.size === 0;
  }

  addRow(relation: Relation, xid: number, source: Buffer, start: number, end: number): void {
    const size = FRAME_HEADER_BYTES + end - start;
    let run = this.open.get(relation.oid);
    if (!run || run.relation !== relation || run.length + size > run.bytes.length)
      run = this.makeRoom(run, relation, size);
    run.bytes.writeUInt32LE(end - start, run.length);
    run.bytes.writeUInt32LE(xid, run.length + 4);
    run.bytes.set(
      new Uint8Array(source.buffer, source.byteOffset + start, end - start),
      run.length + FRAME_HEADER_BYTES,
    );
    run.length += size;
    run.count++;
    if (this.stamp && run.stamps?.at(-STAMP_NUMBERS) !== xid) {
      run.stamps ??= [];
      run.stamps.push(...this.stamp);
    }
    this.sizeBytes += size;
    if (this.sizeBytes - this.spilledBytes > this.limitBytes) this.spill();
  }

  add(entry: Exclude<StreamEntry, Rows>): void {
    this.closeRuns();
    this.entries.push(this.stamp ? { ...entry, stamps: this.stamp } : entry);
    // Shapes take memory too, which a long run of migrations would otherwise fill.
    if (entry.kind === "notice") this.sizeBytes += JSON.stringify(entry).length;
  }

  discard(): void {
    if (this.spillFile) rmSync(this.spillFile, { force: true });
  }

  finish(): readonly StreamEntry[] {
    this.closeRuns();
    return this.entries;
  }

  private makeRoom(run: OpenRun | undefined, relation: Relation, size: number): OpenRun {
    if (run?.relation === relation && run.length + size <= RUN_BYTES) {
      const bytes = Buffer.allocUnsafeSlow(Math.min(RUN_BYTES, 2 * (run.length + size)));
      run.bytes.copy(bytes, 0, 0, run.length);
      run.bytes = bytes;
      return run;
    }
    if (run) this.close(run);
    const bytes = Buffer.allocUnsafeSlow(Math.max(size, run?.relation === relation ? RUN_BYTES : FIRST_RUN_BYTES));
    const next = { relation, bytes, length: 0, count: 0 };
    this.open.set(relation.oid, next);
    return next;
  }

  private close({ relation, bytes, length, count, stamps }: OpenRun): void {
    this.entries.push({ kind: "rows", relation, count, frames: bytes.subarray(0, length), ...(stamps && { stamps }) });
  }

  private closeRuns(): void {
    for (const run of this.open.values()) this.close(run);
    this.open.clear();
  }

  private spill(): void {
    this.closeRuns();
    this.spillFile ??= join(this.spillFolder, randomUUID());
    for (; this.spilledEntries < this.entries.length; this.spilledEntries++) {
      const entry = this.entries[this.spilledEntries]!;
      if (entry.kind !== "rows" || !(entry.frames instanceof Uint8Array)) continue;
      const key = randomBytes(16);
      appendFileSync(this.spillFile, crypt(key, entry.frames), { mode: 0o600 });
      const frames = { url: this.spillFile, offset: this.fileBytes, length: entry.frames.length, key };
      this.entries[this.spilledEntries] = { ...entry, frames };
      this.fileBytes += frames.length;
    }
    this.spilledBytes = this.sizeBytes;
  }
}
