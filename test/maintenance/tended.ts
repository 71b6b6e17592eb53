import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { TableChange } from "../../src/catalog/index.js";
import type { Value } from "../../src/columns/index.js";
import {
  creationUpdates,
  currentSchema,
  currentSnapshot,
  type Field,
  type NewTable,
  type Properties,
} from "../../src/format/index.js";
import {
  type MaintenanceContext,
  maintainTable,
  type Neighbours,
  type Policy,
  type PurgeNeighbours,
  tendTable,
} from "../../src/maintenance/index.js";
import { Session } from "../../src/planner/index.js";
import { liveEntries, readManifests, tableReader } from "../../src/reader/index.js";
import { openStorage } from "../../src/storage/index.js";
import { Imports } from "../../src/table-files/index.js";
import { TableEdit, TableIO } from "../../src/writer/index.js";
import { bindingOf, named, temporaryCatalog } from "../support/catalog.js";
import { scanTable } from "../support/scan.js";
import { batchOf, field, filesIn, keysOf, rowsOf, sorted } from "../support/tables.js";

export const FIELDS = [field(1, "id", "int"), field(2, "note", "string")];
export const HOUR_MS = 3_600_000;
export const EAGER: Policy = { keepSnapshotsMs: 0, maxSnapshots: 500, restorePoints: false, graceMs: 0 };

export const ALONE: Neighbours = {
  claimOn: async () => undefined,
  hasWriter: async () => false,
  isMirrorRetrying: async () => false,
  snapshotsInUse: async () => [],
  imported: async () => () => false,
  sourceNames: async () => new Map(),
  clearCache: async () => undefined,
};

export const NO_MIRROR: PurgeNeighbours = {
  settle: async () => true,
  clearSpools: async () => undefined,
};

interface Options extends Partial<Pick<NewTable, "formatVersion" | "spec" | "sortOrder" | "properties">> {
  fields?: readonly Field[];
  policy?: Partial<Policy>;
  partitioned?: boolean;
}

/** A mirrored table `t` in a real catalog, with a writer of its own that keeps a plain model of the rows. */
export async function tendedTable({ fields = FIELDS, policy, partitioned = false, ...table }: Options = {}) {
  const home = await temporaryCatalog();
  const { catalog, folder } = home;
  const [name, uuid] = [named("t"), randomUUID()];
  const location = catalog.newTableLocation(name, uuid);
  await home.change("mirror", "t", {
    requirements: [{ type: "assert-create" }],
    updates: creationUpdates({ uuid, location, schema: { type: "struct", fields }, formatVersion: 2, ...table }),
    binding: { ...bindingOf(fields), partitioned },
  });
  const newIo = (storage = openStorage()) => new TableIO({ storage, cacheDir: join(folder, "cache") });
  const writerIo = newIo();
  const stored = () => home.stored("t");
  const model = new Map<Value, readonly Value[]>();
  const imports = new Imports(catalog);
  const context: MaintenanceContext = {
    catalog: await home.openAnother(),
    io: newIo(),
    policy: { ...EAGER, ...policy },
    signal: new AbortController().signal,
    locate: async (table, search) =>
      new Session({ catalog, io: newIo(), fileCache: { folder: join(folder, "sql"), limitBytes: 2 ** 20 } }).locate(
        table,
        search,
      ),
    neighbours: { ...ALONE, imported: async (io) => (await imports.claims(io)).isRead },
  };
  const target = { name, uuid };
  const rows = async (read?: readonly Field[], ref?: string) => {
    const { metadata } = await stored();
    const all: Value[][] = [];
    const reading = read ?? currentSchema(metadata).fields;
    for await (const batch of scanTable(tableReader(openStorage()), metadata, currentSnapshot(metadata, ref), reading))
      all.push(...rowsOf(batch));
    return all;
  };
  const onDisk = location.replace("file://", "");
  return {
    ...home,
    context,
    target,
    location,
    model,
    stored,
    rows,
    newIo,
    /** Upserts and deletes by the first column in one commit, and starts over after a conflict, as a mirror does. */
    async write(
      upserts: readonly (readonly Value[])[],
      deletes: readonly Value[] = [],
      more: { folder?: string; summary?: Properties } = {},
    ) {
      for (let attempt = 0; ; attempt++) {
        const { metadata } = await stored();
        const schema = currentSchema(metadata);
        const edit = await TableEdit.open(writerIo, { location, metadata });
        const keys = [...upserts.map((row) => row[0]!), ...deletes].map((key) => [key]);
        edit.delete(await edit.find(keysOf([schema.fields[0]!], keys)));
        await edit.append(batchOf(schema.fields, upserts), more.folder);
        try {
          await home.change("mirror", "t", await edit.finish({ schema, summary: more.summary }));
          break;
        } catch (error) {
          if ((error as { kind?: string }).kind !== "conflict" || attempt > 20) throw error;
        }
      }
      for (const key of deletes) model.delete(key);
      for (const row of upserts) model.set(row[0]!, row);
    },
    update: (parts: Partial<TableChange>) => home.change("sql", "t", parts),
    maintain: (overrides: Partial<MaintenanceContext> = {}) => maintainTable({ ...context, ...overrides }, target),
    tend: async (overrides: Partial<MaintenanceContext> = {}) =>
      (await tendTable({ ...context, ...overrides }, target, true))!,
    /** The table's rows and the model's, for `toEqual`. */
    both: async () => [sorted(await rows()), sorted([...model.values()])] as const,
    async files(content?: string) {
      const manifests = await readManifests(tableReader(openStorage()), currentSnapshot((await stored()).metadata));
      return liveEntries(manifests).flatMap(({ file }) => (!content || file.content === content ? [file] : []));
    },
    onDisk,
    dataOnDisk: () => (existsSync(join(onDisk, "data")) ? filesIn(join(onDisk, "data")) : []),
  };
}

export type Tended = Awaited<ReturnType<typeof tendedTable>>;

/** A context in which the action runs once, after a compaction has written its files and before it commits. */
export function meanwhile({ context }: Tended, action: () => Promise<unknown>): Partial<MaintenanceContext> {
  let looks = 0;
  const claimOn = async () => void (++looks === 2 && (await action()));
  return { neighbours: { ...context.neighbours, claimOn } };
}
