import { invariant } from "../base/index.js";
import {
  type Commit,
  type CommitResult,
  nameKey,
  PendingTable,
  type Policy,
  type StoredTable,
  type TableName,
} from "../catalog/index.js";

/** As much of a catalog as a mirror needs. Each change meets the real catalog's rules, and nothing is stored. */
export class MemoryCatalog {
  private readonly byUuid = new Map<string, StoredTable>();
  private byName = new Map<string, StoredTable>();
  private readonly state = new Map<string, string>();

  constructor(private readonly defaults: Policy) {}

  async findTable(name: TableName): Promise<StoredTable | undefined> {
    return this.byName.get(nameKey(name));
  }

  async findTableById(uuid: string): Promise<StoredTable | undefined> {
    return this.byUuid.get(uuid);
  }

  async findView(): Promise<undefined> {
    return undefined;
  }

  newTableLocation(_: TableName, uuid: string): string {
    return `file:///${uuid}`;
  }

  async readState(key: string): Promise<string | undefined> {
    return this.state.get(key);
  }

  async listState(prefix: string): Promise<{ key: string; value: string }[]> {
    const rows = [...this.state].map(([key, value]) => ({ key, value }));
    return rows.filter(({ key }) => key.startsWith(prefix)).sort((a, b) => (a.key < b.key ? -1 : 1));
  }

  async commit({ author, tables = [], renames = [], drops = [], state = [] }: Commit): Promise<CommitResult> {
    const rules = { author, defaults: this.defaults, nowMs: Date.now() };
    for (const uuid of drops) this.byUuid.delete(uuid);
    for (const { uuid, to } of renames) {
      const table = this.byUuid.get(uuid);
      if (table) this.byUuid.set(uuid, { ...table, name: to });
    }
    const steps = tables.map((change) => {
      const { uuid } = change;
      invariant(uuid, "a mirror finds its tables by their UUIDs");
      const before = this.byUuid.get(uuid);
      const pending = new PendingTable(before?.name ?? change.name, before, rules);
      const report = pending.apply(change);
      const table = { ...pending.table, name: pending.name, uuid, metadataLocation: "" };
      this.byUuid.set(uuid, table);
      return { table, report };
    });
    this.byName = new Map([...this.byUuid.values()].map((table) => [nameKey(table.name), table]));
    for (const { key, value } of state) {
      if (value === undefined) this.state.delete(key);
      else this.state.set(key, value);
    }
    return { tables: steps.map(({ table }) => table), reports: steps.map(({ report }) => report) };
  }
}
