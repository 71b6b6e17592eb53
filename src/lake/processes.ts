import type { Catalog, StateChange } from "../catalog/index.js";
import type { LakeProblem } from "../rest-api/index.js";
import type { Fingerprint } from "./config/fingerprint.js";

export const PROCESS_FORMAT = 1;
const PREFIX = "process/";

/** What a running `lake run` or `lake serve` says of itself. It counts only while the process holds its lease. */
export interface ProcessRecord {
  readonly format: number;
  /** Such as "`lake run` (process 12 on db-1)". */
  readonly title: string;
  readonly host: string;
  readonly configFile: string;
  readonly salt: string;
  /** Of the settings in force. */
  readonly fingerprint: Fingerprint;
  readonly isReloading: boolean;
  /** Why the last reload left settings as they were. */
  readonly refusal?: string | undefined;
  /** How its own file differed when it last looked, for commands that cannot read that file. */
  readonly drift?: LakeProblem | undefined;
  /** Those that only it can see. */
  readonly problems: readonly LakeProblem[];
}

export interface ReloadOutcome {
  readonly isWhole: boolean;
  readonly message: string;
}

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
    return this.write([{ key: this.leaseName, value: JSON.stringify(record) }]);
  }

  /** A request is a row with `null`, and its answer takes its place. */
  writeReload(request: string, outcome: ReloadOutcome | null | undefined): Promise<void> {
    return this.write([{ key: this.reloadPrefix + request, value: JSON.stringify(outcome) }]);
  }

  async reloads(): Promise<Map<string, ReloadOutcome | null>> {
    const rows = await this.catalog.listState(this.reloadPrefix);
    return new Map(rows.map(({ key, value }) => [key.slice(this.reloadPrefix.length), JSON.parse(value)]));
  }

  async remove(): Promise<void> {
    const keys = [this.leaseName, ...(await this.catalog.listState(this.reloadPrefix)).map(({ key }) => key)];
    await this.write(keys.map((key) => ({ key, value: undefined })));
  }

  private async write(state: readonly StateChange[]): Promise<void> {
    await this.catalog.commit({ author: "maintenance", state });
  }
}

export interface KnownProcess {
  readonly state: ProcessState;
  readonly record: ProcessRecord;
}

async function knownProcesses(catalog: Catalog): Promise<KnownProcess[]> {
  return (await catalog.listState(PREFIX)).map(({ key, value }) => ({
    state: new ProcessState(catalog, key.slice(PREFIX.length)),
    record: JSON.parse(value) as ProcessRecord,
  }));
}

export async function runningProcesses(catalog: Catalog): Promise<KnownProcess[]> {
  const known = (await knownProcesses(catalog)).filter(({ record }) => record.format === PROCESS_FORMAT);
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
