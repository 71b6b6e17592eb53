import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import pLimit from "p-limit";
import { explain, sleep } from "../base/index.js";
import type { LakeProblem } from "../rest-api/index.js";
import { supervise } from "../supervisor/index.js";
import { fingerprintOf } from "./config/fingerprint.js";
import { type LakeConfig, loadConfig } from "./config/load.js";
import { ownDrift } from "./config-drift.js";
import { fullDisks } from "./full-disks.js";
import type { Lake } from "./open.js";
import { forgetEndedProcesses, type ProcessRecord, ProcessState, type ReloadOutcome } from "./processes.js";

const POLL_MS = 500;
const LOOK_AROUND_EVERY_MS = 5000;
/** A process whose catalog takes no writes just now can still serve reads. */
const LONGEST_START_MS = 2000;

export interface Reloaded {
  /** What was restarted, one phrase each. */
  readonly done: readonly string[];
  /** The keys that keep their running values. */
  readonly needRestart: readonly string[];
}

export interface Reloadable {
  /** With the config in force. */
  readonly lake: Lake;
  /** Those that `lake status` cannot see from the catalog. */
  readonly problems: readonly LakeProblem[];
  /** If it rejects, nothing has changed. */
  takeOn(fresh: LakeConfig): Promise<Reloaded>;
}

/** Makes a process known in the catalog, with the settings that it runs, and has it reload when `lake reload` asks. */
export class Registration {
  private readonly state: ProcessState;
  private readonly stopping = new AbortController();
  private record: ProcessRecord;
  private published = "";
  private lookedMs = 0;
  /** The process starts, reloads and publishes one at a time. */
  private readonly inTurn = pLimit(1);
  private supervising: Promise<void> | undefined;

  constructor(
    command: string,
    private readonly target: Reloadable,
  ) {
    const { catalog, config } = target.lake;
    const salt = randomUUID();
    this.state = new ProcessState(catalog, randomUUID());
    this.record = {
      title: `\`${command}\` (process ${process.pid} on ${hostname()})`,
      host: hostname(),
      configFile: config.written.file,
      salt,
      fingerprint: fingerprintOf(config.written.text, salt),
      isReloading: false,
      problems: [],
    };
  }

  /** Registers the process, and then calls `start`, which no reload overlaps. */
  async open<T>(start: () => Promise<T>): Promise<T> {
    const { catalog, log } = this.target.lake;
    const registered = new AbortController();
    this.supervising = supervise({
      ...{ catalog, log, signal: this.stopping.signal },
      leaseName: this.state.leaseName,
      title: "Registering this process",
      open: async () => {
        // While the lease was lost, another process may have removed the record.
        await this.state.publish(this.record).finally(() => registered.abort());
        this.published = JSON.stringify(this.record);
        await forgetEndedProcesses(catalog);
        return { step: () => this.step() };
      },
    });
    return this.inTurn(() => sleep(LONGEST_START_MS, registered.signal).then(start));
  }

  /** Never rejects: a config that cannot be taken on is logged, and changes nothing. */
  reload(): Promise<ReloadOutcome> {
    return this.inTurn(async () => {
      const { log } = this.target.lake;
      await this.update({ isReloading: true }).catch(() => undefined);
      const { outcome, ...change } = await this.takeOn();
      this.record = { ...this.record, ...change, isReloading: false };
      await this.lookAround().catch(() => undefined);
      if (!this.stopping.signal.aborted) log[outcome.isWhole ? "info" : "error"]({}, outcome.message);
      return outcome;
    });
  }

  async close(): Promise<void> {
    this.stopping.abort();
    await this.supervising;
    // What is left here, the next process removes.
    await this.inTurn(() => this.state.remove()).catch(() => undefined);
  }

  private async step(): Promise<number> {
    const asked = [...(await this.state.reloads())].flatMap(([request, outcome]) => (outcome ? [] : [request]));
    const outcome = asked.length > 0 ? await this.reload() : undefined;
    for (const request of asked) await this.state.writeReload(request, outcome);
    if (Date.now() >= this.lookedMs + LOOK_AROUND_EVERY_MS) await this.inTurn(() => this.lookAround());
    return POLL_MS;
  }

  private async takeOn(): Promise<Partial<ProcessRecord> & { outcome: ReloadOutcome }> {
    const { configFile, salt, fingerprint: before } = this.record;
    try {
      const fresh = await loadConfig(configFile);
      const { done, needRestart } = await this.target.takeOn(fresh);
      const entries = [
        ...Object.entries(fingerprintOf(fresh.written.text, salt)).filter(([key]) => !needRestart.includes(key)),
        ...Object.entries(before).filter(([key]) => needRestart.includes(key)),
      ];
      const left = needRestart.map((key) => `${fresh.placeOf([key])}: The change to ${key} needs a restart.`);
      const message = [...left, `Reloaded the config: ${done.join(", ") || "nothing to restart"}.`].join("\n");
      const outcome = { isWhole: left.length === 0, message };
      return { outcome, fingerprint: Object.fromEntries(entries), refusal: left.join(" ") || undefined };
    } catch (error) {
      const refusal = explain(error);
      return { outcome: { isWhole: false, message: `The old config stays in use.\n${refusal}` }, refusal };
    }
  }

  private async lookAround(): Promise<void> {
    const problems = [...this.target.problems, ...(await fullDisks(this.target.lake.config))];
    await this.update({ problems, drift: await ownDrift(this.record) });
    this.lookedMs = Date.now();
  }

  /** Writes only what is news. */
  private async update(change: Partial<ProcessRecord>): Promise<void> {
    this.record = { ...this.record, ...change };
    const text = JSON.stringify(this.record);
    if (text !== this.published) await this.state.publish(this.record);
    this.published = text;
  }
}
