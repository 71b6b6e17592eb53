import { expect, test } from "vitest";
import { FreshnessClock, lagMs } from "../../src/mirror/model/freshness.js";
import { problemIn, refreshOf, runningRefresh } from "../../src/mirror/model/table-state.js";
import { arrivingState, transition } from "../../src/mirror/model/transition.js";
import { randomFrom, SEED } from "./seams.js";

const [RUNS, STEPS] = [2000, 60];
const TABLES = [0, 1, 2];
const problem = { cause: "It failed." };

/**
 * A mirror with no I/O around the real `transition` and `FreshnessClock`. Transaction n commits at the time n and ends at
 * the position n. A table's rows are the numbers of the transactions that wrote to it.
 */
class World {
  readonly log: { tables: number[]; rewrites: boolean }[] = [];
  /** As the catalog has it: text, so that nothing outlives a crash by accident. */
  stored: string;
  /** By table: the refresh that a job works on, and how far it is. */
  jobs = new Map<number, { id: string; snapshot?: number; outcome?: "ready" | "failed" }>();
  clock = new FreshnessClock(undefined);
  takenNames = new Set<number>();
  ids = 0;

  constructor(private readonly random: (below: number) => number) {
    const tables = TABLES.map(() => ({
      state: arrivingState(false, this.circumstances()),
      rows: [],
      at: 0,
      spool: [],
    }));
    this.stored = JSON.stringify({ position: 0, tables });
  }

  circumstances(asOfMs?: number) {
    return { nowMs: this.log.length, refreshId: `r${this.ids++}`, asOfMs };
  }

  rowsAt(table: number, position: number): number[] {
    return this.log.flatMap(({ tables }, at) => (at < position && tables.includes(table) ? at + 1 : []));
  }

  write(): void {
    this.log.push({ tables: TABLES.filter(() => this.random(2)), rewrites: this.random(8) === 0 });
  }

  work(mayFail: boolean): void {
    const job = this.jobs.get(this.random(TABLES.length));
    if (!job || job.outcome) return;
    if (mayFail && this.random(4) === 0) job.outcome = "failed";
    else if (job.snapshot === undefined) job.snapshot = this.log.length;
    else if (JSON.parse(this.stored).position >= job.snapshot) job.outcome = "ready";
  }

  probe(): void {
    const store = JSON.parse(this.stored);
    const instant = { atMs: this.log.length + 0.5, position: BigInt(this.log.length) };
    this.clock.saw(instant, BigInt(store.position));
    this.clock.vouch(instant);
    this.stored = JSON.stringify({ ...store, freshness: this.clock.read({ position: BigInt(store.position) }) });
  }

  crash(): void {
    this.jobs.clear();
    this.clock = new FreshnessClock(JSON.parse(this.stored).freshness);
    this.startJobs();
  }

  /** Works out a commit up to some later position. `request` is what a person or a reconciliation adds to one table. */
  commit(position: number, request?: object, isStored = true): void {
    const store = JSON.parse(this.stored);
    const requested = this.random(TABLES.length);
    for (const [index, table] of store.tables.entries()) {
      const before = problemIn(table.state);
      const events = [];
      const apply = (event) => {
        const { state, effects } = transition(table.state, event, this.circumstances(store.freshness?.asOfMs));
        if (effects.some(({ kind }) => kind === "clear-spool")) table.spool = [];
        table.state = state;
        events.push(event.kind);
      };
      if (request && (index === requested || request.kind === "reconciled")) apply(request);
      if (request?.kind === "lake-table-lost" && index === requested) Object.assign(table, { rows: [], at: 0 });
      const name = { schema: "public", name: `t${index}` };
      apply(this.takenNames.has(index) ? { kind: "name-taken", problem } : { kind: "name-free", name, moves: false });
      const batch = this.rowsAt(index, position).filter((n) => n > store.position);
      const job = this.jobs.get(index)?.id === runningRefresh(table.state)?.id ? this.jobs.get(index) : undefined;
      this.advance(table, batch, position, job, apply, name);
      // Promise 6: only a commit, or a person, ends a table's failure.
      const remedies = ["swapped", "resync", "lake-table-lost"];
      if (before && "retryAtMs" in JSON.parse(this.stored).tables[index].state && !problemIn(table.state))
        expect(events.some((kind) => remedies.includes(kind))).toBe(true);
    }
    if (isStored) this.stored = JSON.stringify({ ...store, position });
    else this.crash();
    this.startJobs();
  }

  private advance(table, batch: number[], position: number, job, apply, name): void {
    const need = { leaves: "all", reason: "it was rewritten" };
    const isFollowable = (changes: number[]) => !changes.some((n) => this.log[n - 1].rewrites);
    if (table.state.kind === "streaming") {
      if (isFollowable(batch)) Object.assign(table, { rows: [...table.rows, ...batch], at: position });
      else apply({ kind: "needs-refresh", need });
    } else if (job?.outcome === "failed") apply({ kind: "failed", reason: need.reason, problem });
    else if (job?.outcome === "ready") {
      const rest = [...table.spool, ...batch].filter((n) => n > job.snapshot);
      const copied = this.rowsAt(Number(name.name.slice(1)), job.snapshot);
      const isWhole = isFollowable(rest);
      Object.assign(table, isWhole ? { rows: [...copied, ...rest], at: position } : { rows: copied, at: job.snapshot });
      apply({ kind: "swapped", name, whole: true, rest: isWhole ? undefined : { need, doubtful: false, applied: "" } });
    } else if (refreshOf(table.state).leaves !== "all" || job?.snapshot !== undefined) table.spool.push(...batch);
  }

  private startJobs(): void {
    for (const [index, { state }] of JSON.parse(this.stored).tables.entries()) {
      const id = runningRefresh(state)?.id;
      if (!id) this.jobs.delete(index);
      else if (this.jobs.get(index)?.id !== id) this.jobs.set(index, { id });
    }
  }

  /** Gives the promise that is broken, if one is. */
  brokenPromise(): string | undefined {
    const { position, tables, freshness } = JSON.parse(this.stored);
    const now = { atMs: this.log.length + 0.75, position: BigInt(this.log.length) };
    for (const [index, { state, rows, at }] of tables.entries()) {
      if (String(rows) !== String(this.rowsAt(index, at))) return "exactly once";
      if (state.kind === "streaming" && at !== position) return "whole transactions";
      if (state.kind === "stopped" && state.refresh.leaves !== "all") return "no harm: a stopped table's spool grows";
      if (state.placement.kind === "pending" && rows.length > 0) return "real Iceberg: rows without a lake table";
      const refresh = refreshOf(state);
      const lag = lagMs(refresh ? { asOfMs: refresh.asOfMs ?? 0 } : freshness, now);
      if (lag !== undefined && rows.length < this.rowsAt(index, Math.floor(now.atMs - lag)).length)
        return "green means right";
    }
    return undefined;
  }
}

test(`the promises hold through ${RUNS} random orders of events and crashes (seed: ${SEED})`, () => {
  const seen = new Set<string>();
  for (let run = 0; run < RUNS; run++) {
    const random = randomFrom(SEED * RUNS + run);
    const world = new World(random);
    const somewhere = () => {
      const { position } = JSON.parse(world.stored);
      return position + random(world.log.length - position + 1);
    };
    const requests = [{ kind: "reconciled" }, { kind: "resync" }, { kind: "lake-table-lost" }];
    const [write, work, commit] = [() => world.write(), () => world.work(true), () => world.commit(somewhere())];
    const steps = [
      ...[write, write, work, work, work, work, work, work, commit, commit, commit],
      () => world.probe(),
      () => world.crash(),
      () => world.commit(somewhere(), requests[random(3)], random(4) > 0),
      () => world.takenNames[random(3) ? "delete" : "add"](random(TABLES.length)),
    ];
    for (let step = 0; step < STEPS; step++) {
      steps[random(steps.length)]();
      const broken = world.brokenPromise();
      if (broken) expect.fail(`Run ${run}, step ${step}: ${broken}\n${world.stored}`);
      for (const kind of world.stored.match(/(?<="state":\{"kind":")\w+/g)) seen.add(kind);
    }

    // Promise 1: once the trouble ends, every table becomes equal with no person's help.
    world.takenNames.clear();
    const isEqual = () =>
      JSON.parse(world.stored).tables.every(({ state, at }) => state.kind === "streaming" && at === world.log.length);
    for (let round = 0; round < 200 && !isEqual(); round++) {
      world.commit(world.log.length, { kind: "reconciled" });
      for (const _ of TABLES) world.work(false);
    }
    expect([run, isEqual(), world.brokenPromise()]).toEqual([run, true, undefined]);
  }
  expect([...seen].sort()).toEqual(["blocked", "refreshing", "retrying", "stopped", "streaming"]);
});
