import { type Catalog, NewerFormatError, type StateChange, StateKind, stateRemoval } from "../catalog/index.js";
import { shape } from "../format/index.js";

const { boolean, listOf, mapOf, object, text } = shape;

const PREFIX = "process/";
const readProblem = object({ part: text, cause: text }, { table: text, fix: text });

const readProcess = object(
  {
    /** Such as "`lake run` (process 12 on db-1)". */
    title: text,
    host: text,
    configFile: text,
    salt: text,
    /** Of the settings in force. */
    fingerprint: mapOf(text),
    isReloading: boolean,
    /** Those that only it can see. */
    problems: listOf(readProblem),
  },
  {
    /** Why the last reload left settings as they were. */
    refusal: text,
    /** How its own file differed when it last looked, for commands that cannot read that file. */
    drift: readProblem,
  },
);
/** What a running `lake run` or `lake serve` says of itself. It counts only while the process holds its lease. */
export type ProcessRecord = ReturnType<typeof readProcess>;

const readOutcome = object({ isWhole: boolean, message: text });
export type ReloadOutcome = ReturnType<typeof readOutcome>;

const PROCESS = new StateKind(1, readProcess);
/** A request, which gets its outcome when it is answered. */
const RELOAD = new StateKind(1, object({}, { outcome: readOutcome }));

/** One process's rows in the catalog's state. docs/stored-formats.md lists the keys. */
export class ProcessState {
  readonly leaseName: string;
  private readonly reloadPrefix: string;

  constructor(
    private readonly catalog: Catalog,
    id: string,
  ) {
    this.leaseName = PREFIX + id;
    this.reloadPrefix = `reload/${id}/`;
  }

  async isAlive(): Promise<boolean> {
    return (await this.catalog.leaseHolder(this.leaseName)) !== undefined;
  }

  publish(record: ProcessRecord): Promise<void> {
    return this.write([PROCESS.change(this.leaseName, record)]);
  }

  /** `null` makes the request, and `undefined` removes it. */
  writeReload(request: string, outcome: ReloadOutcome | null | undefined): Promise<void> {
    const row = outcome === null ? {} : outcome && { outcome };
    return this.write([RELOAD.change(this.reloadPrefix + request, row)]);
  }

  async reloads(): Promise<Map<string, ReloadOutcome | null>> {
    const rows = await RELOAD.list(this.catalog, this.reloadPrefix);
    return new Map([...rows].map(([request, { outcome }]) => [request, outcome ?? null]));
  }

  async remove(): Promise<void> {
    await this.write([
      PROCESS.change(this.leaseName, undefined),
      ...(await stateRemoval(this.catalog, this.reloadPrefix)),
    ]);
  }

  private async write(state: readonly StateChange[]): Promise<void> {
    await this.catalog.commit({ author: "maintenance", state });
  }
}

export interface KnownProcess {
  readonly state: ProcessState;
  readonly record: ProcessRecord;
}

/** Without those of a later release, which may run beside this one during an upgrade. */
async function knownProcesses(catalog: Catalog): Promise<KnownProcess[]> {
  return (await catalog.listState(PREFIX)).flatMap((row) => {
    try {
      return { state: new ProcessState(catalog, row.key.slice(PREFIX.length)), record: PROCESS.parse(row) };
    } catch (error) {
      if (error instanceof NewerFormatError) return [];
      throw error;
    }
  });
}

export async function runningProcesses(catalog: Catalog): Promise<KnownProcess[]> {
  const known = await knownProcesses(catalog);
  const alive = await Promise.all(known.map(({ state }) => state.isAlive()));
  return known.filter((_, index) => alive[index]);
}

/** Removes the rows and leases of processes that were killed. */
export async function forgetEndedProcesses(catalog: Catalog): Promise<void> {
  for (const { state } of await knownProcesses(catalog)) {
    const lease = await catalog.acquireLease(state.leaseName);
    if (lease) await state.remove().finally(() => lease.release());
  }
}
