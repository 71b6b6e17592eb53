import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { LakeError, type Log, messageOf } from "../../base/index.js";
import type { Lease, LeaseHolder } from "../model/commit.js";
import type { Database, Sql } from "./database.js";
import type { LeaseRow } from "./rows.js";

const LIFETIME_MS = 10_000;
const RENEW_EVERY_MS = 2000;

function unlessAbsent(read: () => string): string {
  try {
    return read().trim();
  } catch {
    return "";
  }
}

/** Two containers, or two machines of one name, differ in their pid namespace or their boot. */
function pidSpace(): string {
  const boot = unlessAbsent(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8"));
  return [hostname(), boot, unlessAbsent(() => readlinkSync("/proc/self/ns/pid"))].join(" ").trim();
}

/** A killed process that its parent has not yet reaped still answers to its pid. */
function hasEnded(pid: number): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ESRCH";
  }
  const stat = unlessAbsent(() => readFileSync(`/proc/${pid}/stat`, "utf8"));
  return stat[stat.lastIndexOf(")") + 2] === "Z";
}

interface OwnLease {
  readonly lease: Lease;
  readonly end: (reason: LakeError) => void;
}

/** Expiry only lets another take a lease. Safety comes from the token, which each fenced commit checks. */
export class Leases {
  private readonly own = new Map<string, OwnLease>();
  private readonly pidSpace = pidSpace();

  constructor(
    private readonly database: Database,
    private readonly log: Log,
  ) {}

  async holder(name: string): Promise<LeaseHolder | undefined> {
    const { row, isLive } = await this.look(name);
    return row && isLive ? { host: row.host, pid: row.pid, sinceMs: row.since_ms } : undefined;
  }

  async acquire(name: string): Promise<Lease | undefined> {
    const { row, isLive, nowMs } = await this.look(name);
    if (isLive) return undefined;
    const token = crypto.randomUUID();
    const identity = { host: hostname(), pid: process.pid, pid_space: this.pidSpace };
    const mine = { token, ...identity, since_ms: nowMs, expires_ms: nowMs + LIFETIME_MS };
    const won = await this.database.run((sql) =>
      sql
        .insertInto("leases")
        .values({ name, ...mine })
        .onConflict((conflict) =>
          conflict
            .column("name")
            .doUpdateSet(mine)
            .where("leases.token", "=", row?.token ?? "")
            .where("leases.expires_ms", "=", row?.expires_ms ?? 0),
        )
        .returning("token")
        .executeTakeFirst(),
    );
    return won && this.keep(name, token);
  }

  /** Renews the lease, which in a transaction also keeps anyone from taking it until the end. */
  async fence(sql: Sql, lease: Lease): Promise<void> {
    if (!lease.signal.aborted) {
      const renewed = await sql
        .updateTable("leases")
        .set((row) => ({ expires_ms: row(this.database.engine.nowMs, "+", LIFETIME_MS) }))
        .where("name", "=", lease.name)
        .where("token", "=", lease.token)
        .executeTakeFirst();
      if (renewed.numUpdatedRows > 0n) return;
    }
    const lost = new LakeError("conflict", `This process no longer holds the lease ${lease.name}`);
    this.own.get(lease.token)?.end(lost);
    throw lost;
  }

  async releaseAll(): Promise<void> {
    await Promise.all([...this.own.values()].map(({ lease }) => lease.release()));
  }

  private look(name: string): Promise<{ row: LeaseRow | undefined; isLive: boolean; nowMs: number }> {
    return this.database.run(async (sql) => {
      const row = await sql.selectFrom("leases").selectAll().where("name", "=", name).executeTakeFirst();
      const { nowMs } = await sql.selectNoFrom(this.database.engine.nowMs.as("nowMs")).executeTakeFirstOrThrow();
      const isGone = !row || row.expires_ms <= nowMs || (row.pid_space === this.pidSpace && hasEnded(row.pid));
      return { row, isLive: !isGone, nowMs };
    });
  }

  private keep(name: string, token: string): Lease {
    const controller = new AbortController();
    // Counted in ticks rather than time, so that a busy event loop does not pass for a silent database.
    let silentTicks = 0;
    let isRenewing = false;
    const end = (reason: LakeError): void => {
      clearInterval(timer);
      this.own.delete(token);
      controller.abort(reason);
    };
    const complain = (error: unknown): void =>
      this.log.warn({ lease: name }, `Could not update the lease ${name}: ${messageOf(error)}`);
    const renew = async (): Promise<void> => {
      if (++silentTicks > LIFETIME_MS / RENEW_EVERY_MS)
        return end(new LakeError("unavailable", `The lease ${name} ran out while the catalog was away`));
      if (isRenewing) return;
      isRenewing = true;
      try {
        await this.database.run((sql) => this.fence(sql, lease));
        silentTicks = 0;
      } catch (error) {
        complain(error);
      }
      isRenewing = false;
    };
    const timer = setInterval(renew, RENEW_EVERY_MS).unref();
    const release = async (): Promise<void> => {
      if (!this.own.has(token)) return;
      end(new LakeError("conflict", `The lease ${name} was released`));
      // If this fails, the lease runs out by itself.
      await this.database.run((sql) => sql.deleteFrom("leases").where("token", "=", token).execute()).catch(complain);
    };
    const lease: Lease = { name, token, signal: controller.signal, release };
    this.own.set(token, { lease, end });
    return lease;
  }
}
