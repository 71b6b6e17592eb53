import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { backoffMs, childController, explain, isLakeError, LakeError, retry, sleep } from "../../base/index.js";
import type { Lease } from "../../catalog/index.js";
import type { QueryConfig, QueryContext } from "./config.js";
import type { Refresher } from "./refresh.js";
import { QueryState } from "./state.js";

const POLL_MS = 100;
/** Long enough for the lease of a killed process on another host to run out. */
const TAKEOVER_MS = 15_000;
const CATCH_UP_ATTEMPTS = 4;
const LONGEST_RETRY_MS = 30_000;
const RESTART_MS = 2000;

function isPassing(error: unknown): boolean {
  return isLakeError(error, "unavailable", "unknown-outcome");
}

/** Takes turns with other processes at being the one that refreshes a query mirror. */
export class QueryRunner {
  private readonly config: QueryConfig;
  private readonly context: QueryContext;
  private readonly state: QueryState;

  constructor(config: QueryConfig, context: QueryContext) {
    this.config = config;
    this.context = context;
    this.state = new QueryState(context.catalog, config.name);
  }

  /** Refreshes until the signal aborts. It outlasts any failure but a mistake in the config, as the source may mend. */
  async run(signal: AbortSignal, standby: boolean): Promise<void> {
    while (!signal.aborted) {
      const lease = await this.takeLease(signal, standby);
      if (!lease) return;
      try {
        await this.holding(lease, signal, (refresher, held) => this.keepFresh(refresher, held));
      } catch (error) {
        if (!isPassing(error)) throw error;
        this.context.log.warn({}, `The mirror could not start, and will try again. ${explain(error)}`);
        await sleep(RESTART_MS, signal);
      }
    }
  }

  /** Refreshes once: here, or in the process that runs the mirror. */
  async catchUp(signal: AbortSignal): Promise<void> {
    const askedAtMs = Date.now();
    await this.asking(signal, () => this.refreshHere(signal, askedAtMs));
  }

  async resync(signal: AbortSignal): Promise<"requested" | "done"> {
    await this.state.write(`ask/${randomUUID()}`, { resync: true });
    if (await this.state.isRunning()) return "requested";
    await this.catchUp(signal);
    return signal.aborted ? "requested" : "done";
  }

  /** Returns once a refresh that started after the call has committed. */
  async wait(signal: AbortSignal): Promise<void> {
    if (await this.asking(signal, async () => undefined)) return;
    const what = `The mirror ${this.config.name} has not caught up`;
    if (!(await this.state.isRunning()))
      throw new LakeError("failed", `${what}: no process is running it.`, {
        fix: "Start `lake run`, or catch up once with `lake sync`.",
      });
    const { error } = (await this.state.read("health")) ?? {};
    if (error) throw new LakeError("failed", `${what}, and keeps failing. ${error}`);
    throw new LakeError("failed", `${what}: its query is still being read.`, { fix: "Give --timeout more time." });
  }

  /** A live holder is an error, unless this process stands by for it. Undefined once the signal aborts. */
  async takeLease(signal: AbortSignal | undefined, standby: boolean): Promise<Lease | undefined> {
    const { catalog } = this.context;
    for (const deadline = Date.now() + TAKEOVER_MS; !signal?.aborted; await sleep(3 * POLL_MS, signal)) {
      const lease = await catalog
        .acquireLease(this.state.leaseName)
        .catch((error: unknown) => (isPassing(error) ? undefined : Promise.reject(error)));
      if (lease) return lease;
      const holder = standby ? undefined : await catalog.leaseHolder(this.state.leaseName).catch(() => undefined);
      if (holder && ((holder.host === hostname() && holder.pid !== process.pid) || Date.now() > deadline))
        throw new LakeError(
          "failed",
          `The mirror ${this.config.name} is already running, in process ${holder.pid} on ${holder.host}.`,
          {
            fix: "Stop that process first.",
          },
        );
    }
    return undefined;
  }

  /** Asks for a refresh, and tells whether one came. `meanwhile` runs each time that none has yet. */
  private async asking(signal: AbortSignal, meanwhile: () => Promise<void>): Promise<boolean> {
    const { state, config } = this;
    const key = `ask/${randomUUID()}` as const;
    await state.write(key, { resync: false });
    try {
      for (; !signal.aborted; await sleep(POLL_MS / 2, signal)) {
        if (await state.read("paused"))
          throw new LakeError("refused", `The mirror ${config.name} is paused.`, {
            fix: `\`lake resume ${config.name}\` lets it go on.`,
          });
        if (await state.read(key)) await meanwhile();
        if (!(await state.read(key))) return true;
      }
      return false;
    } finally {
      await state.write(key, undefined);
    }
  }

  private async refreshHere(signal: AbortSignal, askedAtMs: number): Promise<void> {
    const lease = await this.context.catalog.acquireLease(this.state.leaseName);
    if (!lease) {
      const { error, failedAtMs = 0 } = (await this.state.read("health")) ?? {};
      if (failedAtMs >= askedAtMs)
        throw new LakeError("failed", `The mirror ${this.config.name} keeps failing. ${error}`);
      return;
    }
    await this.holding(lease, signal, async (refresher, held) => {
      try {
        await retry({ attempts: CATCH_UP_ATTEMPTS, when: isPassing, firstDelayMs: 250, signal: held }, () =>
          refresher.refresh(held),
        );
      } catch (error) {
        if (held.aborted) return;
        await this.recordFailure(error);
        throw error;
      }
    });
  }

  private async recordFailure(error: unknown): Promise<void> {
    await this.state.updateHealth({ error: explain(error), failedAtMs: Date.now() }).catch(() => undefined);
  }

  private async holding(
    lease: Lease,
    signal: AbortSignal,
    action: (refresher: Refresher, held: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const held = childController(signal, lease.signal);
    let refresher: Refresher | undefined;
    try {
      if (await this.state.hasSlot())
        throw new LakeError(
          "usage",
          `${this.config.places.query}: ${this.config.name} was a mirror of tables, and its slot still holds WAL in the source.`,
          {
            fix: `Put its old settings back and run \`lake teardown ${this.config.name} --yes\`, or give the query mirror another name.`,
          },
        );
      await this.state.write("deadline", undefined);
      // The code that moves rows is loaded only by the process that does so.
      refresher = new (await import("./refresh.js")).Refresher(this.config, this.context, lease);
      await action(refresher, held.signal);
    } finally {
      held.abort();
      await refresher?.close();
      await lease.release();
    }
  }

  private async keepFresh(refresher: Refresher, signal: AbortSignal): Promise<void> {
    const { state, config } = this;
    let [dueAtMs, failures] = [0, 0];
    let pausedSinceMs: number | undefined;
    for (; !signal.aborted; await sleep(POLL_MS, signal)) {
      try {
        const paused = await state.read("paused");
        if (paused?.sinceMs !== pausedSinceMs) await state.updateHealth({ pausedSinceMs: paused?.sinceMs });
        pausedSinceMs = paused?.sinceMs;
        if (paused || (Date.now() < dueAtMs && (failures > 0 || (await state.asks()).length === 0))) continue;
        await refresher.refresh(signal);
        [dueAtMs, failures] = [Date.now() + config.refreshIntervalMs, 0];
      } catch (error) {
        if (signal.aborted) return;
        await this.recordFailure(error);
        if (isLakeError(error, "usage")) throw error;
        this.context.log.warn({}, `The refresh failed, and will be tried again. ${explain(error)}`);
        dueAtMs = Date.now() + backoffMs(failures++, 500, LONGEST_RETRY_MS);
      }
    }
  }
}
