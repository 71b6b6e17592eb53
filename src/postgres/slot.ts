import { isLakeError, retry } from "../base/index.js";
import { Connection } from "./connection.js";
import { formatLsn, type Lsn, parseLsn } from "./position.js";
import { sqlFile } from "./sql-file.js";

export interface Slot {
  /** Null while the slot is being created. */
  readonly confirmed: string | null;
  readonly lost: boolean;
  readonly reader: number | null;
  readonly heldBytes: number;
  /** How much more WAL may be written before the slot is lost; null without `max_slot_wal_keep_size`. */
  readonly safeBytes: number | null;
}

/** Names the mirror's slot and its publication. The SQL in `sql/` knows Lake's publications by this form. */
export function slotName(mirror: string, id: string): string {
  return `lake_${mirror
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "_")
    .slice(0, 40)}_${id}`;
}

export async function inspectSlot(db: Connection, name: string): Promise<Slot | undefined> {
  return (await db.query<Slot>(sqlFile("slot"), [name]))[0];
}

/** Waits for the transactions that are open now. After an abort no slot is left. */
export function createSlot(url: string, name: string, version: number, signal: AbortSignal): Promise<Lsn> {
  return Connection.use(url, async (db) => {
    const pid = await db.value<number>("SET lock_timeout = 0; SELECT pg_backend_pid()");
    const cancel = (): void => {
      Connection.use(url, (other) => other.query("SELECT pg_cancel_backend($1)", [pid])).catch(() => db.cut());
    };
    signal.throwIfAborted();
    signal.addEventListener("abort", cancel, { once: true });
    try {
      // From 17 on, a standby can keep a copy of the slot, so that a failover costs no new copy.
      const failover = version >= 170000 ? ", failover => true" : "";
      const sql = `SELECT lsn::text FROM pg_create_logical_replication_slot($1, 'pgoutput'${failover})`;
      return parseLsn((await db.unhurried<{ lsn: string }>(sql, [name]))[0]!.lsn);
    } finally {
      signal.removeEventListener("abort", cancel);
    }
  });
}

/** Ends the session that a killed Lake left on the slot. Only the holder of the mirror's lease may call this. */
export async function evictReader(db: Connection, name: string): Promise<void> {
  await db
    .query("SELECT pg_terminate_backend(active_pid, 2000) FROM pg_replication_slots WHERE slot_name = $1 AND active", [
      name,
    ])
    .catch((error: unknown) => {
      // Another role's session cannot be ended, but it will time out.
      if (isLakeError(error, "unavailable")) throw error;
    });
}

export function dropSlot(db: Connection, name: string): Promise<boolean> {
  return retry({ attempts: 6, when: (error) => isLakeError(error, "unavailable") }, async () => {
    await evictReader(db, name);
    const dropped = await db.query(
      "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1",
      [name],
    );
    return dropped.length > 0;
  });
}

/** Confirms a position to a slot that nobody is reading. */
export async function advanceSlot(db: Connection, name: string, position: Lsn): Promise<void> {
  await evictReader(db, name);
  await db.unhurried(
    "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn < $2",
    [name, formatLsn(position)],
  );
}
