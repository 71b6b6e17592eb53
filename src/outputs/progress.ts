import type { Lease } from "../catalog/index.js";
import type { Cursor, OutputRecord, OutputState } from "./state.js";

/** An output's state while this process holds its lease. Changes gather in memory until they are saved. */
export class Progress {
  private readonly unsaved = new Set<string>();
  private savedRecord: OutputRecord;

  private constructor(
    readonly state: OutputState,
    private readonly lease: Lease,
    private readonly byTable: Map<string, Cursor>,
    public record: OutputRecord,
  ) {
    this.savedRecord = record;
  }

  /** The output must have its starting state. */
  static async open(state: OutputState, lease: Lease): Promise<Progress> {
    return new Progress(state, lease, await state.cursors(), (await state.record())!);
  }

  get cursors(): ReadonlyMap<string, Cursor> {
    return this.byTable;
  }

  set(uuid: string, cursor: Cursor | undefined): void {
    if (cursor) this.byTable.set(uuid, cursor);
    else this.byTable.delete(uuid);
    this.unsaved.add(uuid);
  }

  note(change: Partial<OutputRecord>): void {
    this.record = { ...this.record, ...change };
  }

  /** Call it before each request, so that a restart repeats at most that one. */
  async save(): Promise<void> {
    const { state, record } = this;
    const changes = [...this.unsaved].map((uuid) => state.cursorChange(uuid, this.byTable.get(uuid)));
    if (record !== this.savedRecord) changes.push(state.recordChange(record));
    await state.write(changes, this.lease);
    this.unsaved.clear();
    this.savedRecord = record;
  }
}
