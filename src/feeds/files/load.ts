import { join } from "node:path";
import { isLakeError, LakeError } from "../../base/index.js";
import {
  type Attempt,
  type Catalog,
  describeChange,
  displayName,
  ERASED_AT_PROPERTY,
  type Lease,
  latestVersion,
  type StateChange,
  SYSTEM_NAMESPACE,
  type TableName,
  transact,
} from "../../catalog/index.js";
import { metricsOf, sameJson, type TableUpdate } from "../../format/index.js";
import { joinLocation } from "../../storage/index.js";
import { microsOf } from "../../system-tables/index.js";
import { protectPendingFiles } from "../../table-files/index.js";
import type { DataFile, TableEdit } from "../../writer/index.js";
import { Evolution, type FedTable, findFedTable } from "../tables/evolution.js";
import { InexactError } from "../tables/types.js";
import type { Destination, FeedFile } from "./feed-file.js";
import { InputFile } from "./input.js";
import { Layout, UNTYPED_PROPERTY } from "./layout.js";
import type { LoadContext, LoadOptions } from "./options.js";
import { openParquetFile } from "./parquet-file.js";
import { leavesOut, type Overlap, Receipts } from "./receipts.js";
import { TextFile } from "./text/text-file.js";

const MAX_ATTEMPTS = 40;

export interface Loaded {
  readonly kind: "loaded";
  readonly rows: number;
  /** The file that it has grown from, whose rows were left out. */
  readonly earlier: Overlap | undefined;
  readonly isNewTable: boolean;
  readonly schemaVersion: number;
  /** To the table's columns, as in "Adding age". */
  readonly changes: readonly string[];
  /** How the file was read where that could surprise, and whom the changes break. */
  readonly warnings: readonly string[];
}

export type LoadOutcome = Loaded | { readonly kind: "skipped"; readonly earlier: Overlap };

async function checkFedTable(catalog: Catalog, { name, table }: FedTable): Promise<void> {
  const shown = displayName(name);
  const refuse = (why: string): never => {
    throw new LakeError("refused", `Files cannot be loaded into ${shown}: ${why}.`, {
      fix: "Name another table with --into.",
    });
  };
  if (name.namespace[0] === SYSTEM_NAMESPACE) refuse(`${SYSTEM_NAMESPACE} holds Lake's own tables`);
  if (table?.model.mirror) refuse(`the mirror ${table.model.mirror.mirror} keeps it`);
  const shows = table ? undefined : await catalog.resolveTable(name);
  if (shows) refuse(`it is a version or a branch of ${displayName(shows.stored.name)}`);
}

/** One file on its way into a table. Its data files outlast a conflict, as long as the table's columns do. */
class Load {
  private readonly atMs = Date.now();
  private readonly asText = new Set<string>();
  private written: { destination: Destination; erasedAt: string | undefined; files: DataFile[] } | undefined;
  private file: FeedFile | undefined;

  constructor(
    private readonly context: LoadContext,
    private readonly input: InputFile,
    private readonly options: LoadOptions,
  ) {}

  async run(name: TableName): Promise<LoadOutcome> {
    const { catalog } = this.context;
    let target: FedTable | undefined;
    let protection: Lease | undefined;
    const retries = (error: unknown): boolean => {
      if (!(error instanceof InexactError && error.field)) return isLakeError(error, "conflict");
      this.asText.add(error.field.name);
      return true;
    };
    const options = { attempts: MAX_ATTEMPTS, retries, discard: () => this.discard(), subject: displayName(name) };
    try {
      return await transact(options, async (attempt) => {
        // In this order: a rival's load that the receipts do not show yet then makes this commit a conflict.
        target = await findFedTable(catalog, name, target);
        await checkFedTable(catalog, target);
        protection ??= target.table && (await protectPendingFiles(catalog, target.location));
        return this.loadNewRows(attempt, target);
      });
    } catch (error) {
      if (!isLakeError(error, "unknown-outcome")) throw error;
      throw new LakeError("unknown-outcome", `${this.input.name} may or may not have been loaded. ${error.message}`, {
        fix: "Load it again: a file that the table has is skipped.",
      });
    } finally {
      await this.file?.close();
      await protection?.release();
    }
  }

  private async loadNewRows(attempt: Attempt, target: FedTable): Promise<LoadOutcome> {
    const { context, input, options } = this;
    const receipts = new Receipts(context.catalog, target, input);
    if (options.force) return this.write(attempt, target, receipts, undefined);
    const unchanged = await receipts.unchanged();
    if (unchanged) return { kind: "skipped", earlier: unchanged };
    const overlap = await receipts.find(await this.open());
    const had = overlap && leavesOut(overlap, input, target, options) ? overlap : undefined;
    return had?.kind === "same" ? { kind: "skipped", earlier: had } : this.write(attempt, target, receipts, had);
  }

  private get isParquet(): boolean {
    const { input, options } = this;
    return options.format
      ? options.format === "parquet"
      : /^PAR[1E][^\w ,;\t\r\n]/.test(input.head.toString("latin1", 0, 5)) || /\.parquet(\.gz)?$/i.test(input.name);
  }

  private async open(): Promise<FeedFile> {
    const { input, context, options } = this;
    this.file ??= await (this.isParquet
      ? openParquetFile(input, context.io.storage, join(context.cacheDir, "load"))
      : TextFile.open(input, options, context));
    return this.file;
  }

  private async write(
    attempt: Attempt,
    target: FedTable,
    receipts: Receipts,
    earlier: Overlap | undefined,
  ): Promise<Loaded> {
    const { catalog, io } = this.context;
    const file = await this.open();
    const evolution = new Evolution(catalog, target);
    const edit = await evolution.openEdit(io);
    attempt.onAbort(() => edit.discard());
    const hasValues = (id: number): boolean =>
      edit.files().some(({ file }) => (metricsOf(file, id)?.nullCount ?? file.recordCount) < file.recordCount);
    const layout = new Layout(evolution, this.input.name, this.options.renames ?? new Map(), hasValues);
    const untypedBefore = [...layout.untyped];
    const targets = layout.place(await file.columns((name) => layout.typeInTable(name)), this.asText);
    const stampFields = layout.stampFields();
    const trial = await catalog.prepare({ author: "sql", tables: [evolution.schemaChange()] });
    const schemaVersion = latestVersion(trial.tables[0]!.model).version;
    const values = [this.input.baseName, microsOf(this.atMs), schemaVersion];
    const stamps = stampFields.map((field, at) => [field, values[at]!] as const);
    const destination = {
      folder: joinLocation(target.location, "data"),
      fields: evolution.fields,
      spec: evolution.spec,
      targets,
      stamps,
      skippedBytes: earlier?.bytes ?? 0,
    };
    // A purge deletes the files that no snapshot has.
    const erasedAt = target.table?.metadata.properties[ERASED_AT_PROPERTY];
    if (!sameJson(destination, this.written?.destination) || erasedAt !== this.written?.erasedAt) {
      await this.discard();
      const files = await file.write(destination);
      // The file needs other types than its first rows showed, and knows them now.
      if (!files) return this.write(attempt, target, receipts, earlier);
      this.written = { destination, erasedAt, files };
    }
    const { files } = this.written!;
    const state = await receipts.issue(file, this.atMs, !this.isParquet && !this.options.skipLast);
    await attempt.commit(() => this.commit(evolution, edit, [...layout.untyped].join(), state));
    const { verdicts } = trial.reports[0]!;
    const felt = verdicts.filter(({ change }) => change.kind !== "retype" || !untypedBefore.includes(change.was.id));
    return {
      kind: "loaded",
      rows: files.reduce((sum, { recordCount }) => sum + recordCount, 0),
      earlier,
      isNewTable: !target.table,
      schemaVersion,
      changes: verdicts.map(({ change }) => describeChange(change)),
      warnings: [...file.notes(), ...felt.flatMap(({ warning }) => warning ?? [])],
    };
  }

  private async commit(evolution: Evolution, edit: TableEdit, untyped: string, state: StateChange[]): Promise<void> {
    const { input } = this;
    await evolution.convertRows(edit);
    edit.addFiles(this.written!.files);
    const digest = await input.digest();
    const change = await evolution.change(edit, { "lake.source-file": input.url, "lake.source-sha256": digest });
    const marks: TableUpdate = untyped
      ? { action: "set-properties", updates: { [UNTYPED_PROPERTY]: untyped } }
      : { action: "remove-properties", removals: [UNTYPED_PROPERTY] };
    this.options.signal?.throwIfAborted();
    await this.context.catalog.commit({
      author: "sql",
      tables: [{ ...change, updates: [...change.updates, marks] }],
      state,
    });
  }

  private async discard(): Promise<void> {
    for (const { path } of this.written?.files ?? []) await this.context.io.storage.delete(path).catch(() => undefined);
    this.written = undefined;
  }
}

/** Loads one file in one commit, or nothing of it. `fileName` is a path or an `s3://` URL. */
export async function loadFile(
  context: LoadContext,
  fileName: string,
  into: TableName,
  options: LoadOptions = {},
): Promise<LoadOutcome> {
  const input = await InputFile.open(context.inputStorage ?? context.io.storage, fileName, options.signal);
  return new Load(context, input, options).run(into);
}
