import { setImmediate } from "node:timers/promises";
import type pg from "pg";
import { expect, onTestFinished } from "vitest";
import type { Log } from "../../src/base/index.js";
import type { StoredTable } from "../../src/catalog/index.js";
import { type Value, valueAt } from "../../src/columns/index.js";
import { currentSchema, currentSnapshot, type Field } from "../../src/format/index.js";
import { type Lake, loadConfig, mirrorConfigs, mirrorContext, openLake } from "../../src/lake/index.js";
import {
  type MirrorConfig,
  type MirrorContext,
  mirroredTables,
  mirrorStatus,
  requestResync,
  runMirror,
  teardownMirror,
  verifyMirror,
  waitForMirror,
} from "../../src/mirror/index.js";
import { planScan, tableReader } from "../../src/reader/index.js";
import { TestLake, type TestLakeOptions } from "./lake.js";
import type { TestDatabase, TestPostgres } from "./postgres.js";
import { scanTable } from "./scan.js";
import {
  canonicalRows,
  canonicalValue,
  PINNED_SETTINGS,
  quoted,
  rowDifferences,
  type SourceTable,
  sourceTables,
} from "./source-oracle.js";

const PATIENCE_MS = 120_000;

export interface TestMirrorOptions extends TestLakeOptions {
  /** With false, the mirror connects as the database's owner, who cannot create the event trigger. */
  readonly trigger?: boolean;
  /** Options of CREATE DATABASE. */
  readonly database?: string;
  /** Overrides what no lake.yaml could say, such as very little memory or a catalog that fails. */
  readonly context?: (context: MirrorContext) => Partial<MirrorContext>;
}

/** `schema.table`, a table of `public`, or both parts where one holds a dot. */
export type Name = string | readonly [schema: string, name: string];

function partsOf(table: Name): readonly [string, string] {
  if (typeof table !== "string") return table;
  return (table.includes(".") ? table.split(".") : ["public", table]) as [string, string];
}

/** A mirror that runs in the test's process, on a temporary lake. Its workers load from dist/: build first. */
export class TestMirror {
  /** The same lake through the command line. Edit `cli.mirror` or `cli.config`, then `reopen`. */
  readonly cli: TestLake;
  /** Every line so far, as `level: message`. */
  readonly logged: string[] = [];
  lake!: Lake;
  config!: MirrorConfig;
  context!: MirrorContext;
  readonly #commits = new Set<Promise<unknown>>();
  #oracle: Promise<pg.Client> | undefined;
  #run: { controller: AbortController; ended: Promise<void> } | undefined;

  private constructor(
    readonly db: TestDatabase,
    private readonly options: TestMirrorOptions,
  ) {
    this.cli = new TestLake({ source: options.trigger === false ? db.ownerUrl : db.url, ...options });
    Object.assign(process.env, options.s3?.env);
  }

  /** Touches no source until `start` or `sync`. */
  static async open(db: TestDatabase, options: TestMirrorOptions = {}): Promise<TestMirror> {
    const mirror = new TestMirror(db, options);
    await mirror.reopen();
    return mirror;
  }

  /** Stops the mirror, and reads its config and catalog anew. */
  async reopen(): Promise<void> {
    await this.stop();
    await this.lake?.close();
    this.cli.save();
    const at = (level: string) => (_: object, message: string) => void this.logged.push(`${level}: ${message}`);
    const log: Log = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
    this.lake = await openLake(await loadConfig(this.cli.configFile, this.cli.env), log);
    const config = mirrorConfigs(this.lake.config)[0]!;
    const context = mirrorContext(this.lake, config.name);
    [this.config, this.context] = [config, { ...context, ...this.options.context?.(context) }];
  }

  /** Returns at once. If the run fails, so does the next `wait`. Only the run itself gets the overrides. */
  start(overrides?: Partial<MirrorContext>): void {
    const controller = new AbortController();
    const context = { ...this.context, ...overrides };
    const commit = (...args: Parameters<typeof context.catalog.commit>) => {
      const result = context.catalog.commit(...args);
      this.#commits.add(result);
      return result.finally(() => this.#commits.delete(result));
    };
    const bound = (member: unknown) => (typeof member === "function" ? member.bind(context.catalog) : member);
    const catalog = new Proxy(context.catalog, {
      get: (own, key) => (key === "commit" ? commit : bound(Reflect.get(own, key))),
    });
    const ended = runMirror(this.config, { ...context, catalog }, { signal: controller.signal, until: "stopped" });
    ended.catch((error) => controller.abort(error));
    this.#run = { controller, ended };
  }

  async stop(): Promise<void> {
    const run = this.#run;
    this.#run = undefined;
    run?.controller.abort();
    await run?.ended.catch(() => undefined);
  }

  /** For a mirror that runs, here or through `cli`. */
  async wait(timeoutMs = PATIENCE_MS): Promise<void> {
    const run = this.#run?.controller;
    const controller = new AbortController();
    const abort = () => controller.abort();
    const timer = setTimeout(abort, run?.signal.aborted ? 0 : timeoutMs);
    run?.signal.addEventListener("abort", abort);
    try {
      await waitForMirror(this.config, this.context, controller.signal);
      // A commit is visible before it returns, and is logged only then.
      await Promise.allSettled(this.#commits);
      await setImmediate();
    } catch (error) {
      run?.signal.throwIfAborted();
      if (controller.signal.aborted) (error as Error).message += `\n${this.logged.slice(-20).join("\n")}`;
      throw error;
    } finally {
      clearTimeout(timer);
      run?.signal.removeEventListener("abort", abort);
    }
  }

  async sync(): Promise<void> {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    await runMirror(this.config, this.context, { signal, until: "caught-up" });
    signal.throwIfAborted();
  }

  status() {
    return mirrorStatus(this.config, this.context);
  }

  async resync(...tables: string[]) {
    return requestResync(this.config, this.context, await this.#mirrored(tables), AbortSignal.timeout(PATIENCE_MS));
  }

  async verify(...tables: string[]) {
    return verifyMirror(this.config, this.context, await this.#mirrored(tables), AbortSignal.timeout(PATIENCE_MS));
  }

  teardown() {
    return teardownMirror(this.config, this.context);
  }

  findTable(table: Name): Promise<StoredTable | undefined> {
    const [schema, name] = partsOf(table);
    return this.lake.catalog.findTable({ namespace: [schema], name });
  }

  /** What a reader of that name gets now. A name may be a version's or a branch's too. */
  async read(table: Name): Promise<{ fields: readonly Field[]; rows: Value[][] }> {
    const [schema, name] = partsOf(table);
    const { metadata } = await this.lake.catalog.loadTable({ namespace: [schema], name });
    const { fields } = currentSchema(metadata);
    const rows: Value[][] = [];
    for await (const batch of scanTable(tableReader(this.lake.storage), metadata, currentSnapshot(metadata), fields))
      for (let row = 0; row < batch.length; row++) rows.push(batch.columns.map((column) => valueAt(column, row)));
    return { fields, rows };
  }

  async rows(table: Name): Promise<Record<string, Value>[]> {
    const { fields, rows } = await this.read(table);
    return rows.map((row) => Object.fromEntries(fields.map(({ name }, at) => [name, row[at]!])));
  }

  /** The paths of the live data files, sorted. */
  async files(table: Name): Promise<string[]> {
    const { metadata } = (await this.findTable(table))!;
    const tasks = await planScan(tableReader(this.lake.storage), metadata, currentSnapshot(metadata));
    return tasks.map(({ file }) => file.path).sort();
  }

  /** `_lake.schema_changes`, oldest first, with each change's JSON spread into its row. */
  async schemaChanges() {
    const rows = (await this.rows("_lake.schema_changes")).sort((a, b) => Number(a.at) - Number(b.at));
    return rows.map(({ change, copied, copy_reason }) => ({ ...JSON.parse(change as string), copied, copy_reason }));
  }

  /** Catches up. Then these source tables, or all, equal their lake tables in columns, NOT NULL, comments and rows. */
  async expectEqual(...tables: Name[]): Promise<void> {
    await (this.#run ? this.wait() : this.sync());
    await this.expectEqualNow(...tables);
  }

  async expectEqualNow(...tables: Name[]): Promise<void> {
    const all = await this.sourceTables();
    const chosen = tables.map(partsOf).map(([schema, name]) => {
      const found = all.find((table) => table.schema === schema && table.name === name);
      return found ?? expect.unreachable(`The source has no table ${schema}.${name}`);
    });
    for (const table of tables.length > 0 ? chosen : all) await this.expectTable(table);
  }

  /** The lake table has, as it is now, the query's rows in all of its own columns. */
  async expectRows(table: Name, query: string): Promise<void> {
    await this.#compare(table, await this.read(table), query);
  }

  /** As `expectRows`, for some of the table's columns. */
  async expectColumns(table: Name, names: readonly string[], query: string): Promise<void> {
    const { fields, rows } = await this.read(table);
    const chosen = <T>(values: readonly T[]): T[] => values.filter((_, at) => names.includes(fields[at]!.name));
    await this.#compare(table, { fields: chosen(fields), rows: rows.map(chosen) }, query);
  }

  async sourceTables(): Promise<SourceTable[]> {
    return sourceTables(await this.#client());
  }

  async expectTable({ schema, name, partitioned, columns }: SourceTable): Promise<void> {
    const { fields, rows } = await this.read([schema, name]);
    const described = fields.map((field, at) => ({
      name: field.name,
      // A rejected value makes its column optional.
      notNull: field.required || (columns[at]?.notNull === true && rows.some((row) => row[at] === null)),
      comment: field.doc ?? null,
    }));
    expect(described, `the columns of ${schema}.${name}`).toEqual(columns);
    const query = `SELECT * FROM ${partitioned ? "" : "ONLY"} ${quoted(schema, name)}`;
    await this.#compare([schema, name], { fields, rows }, query);
  }

  /** Leaves the database, with whatever the mirror put there. */
  async dispose(): Promise<void> {
    await this.stop();
    await this.lake.close();
    await this.cli.dispose();
    await this.#oracle?.then((client) => client.end()).catch(() => undefined);
  }

  async #compare(table: Name, { fields, rows }: Awaited<ReturnType<TestMirror["read"]>>, query: string) {
    const lake = rows.map((row) => row.map((value, at) => canonicalValue(fields[at]!.type, value)));
    const differences = rowDifferences(lake, await canonicalRows(await this.#client(), query, fields));
    if (differences.length > 0) expect.fail(`${partsOf(table).join(".")} differs:\n${differences.join("\n")}`);
  }

  async #mirrored(tables: readonly string[]): Promise<string[]> {
    const names = (await mirroredTables(this.config, this.context)).filter((each) =>
      tables.some((name) => each === name || each.endsWith(`.${name}`)),
    );
    expect(names, "mirrored tables of those names").toHaveLength(tables.length);
    return names;
  }

  #client(): Promise<pg.Client> {
    this.#oracle ??= this.db.connect().then(async (client) => {
      client.once("end", () => {
        this.#oracle = undefined;
      });
      await client.query(PINNED_SETTINGS);
      return client;
    });
    return this.#oracle;
  }
}

/** A new database in which its owner has run the SQL, and a mirror of it that has yet to start. Both end with the test. */
export async function mirrorOf(server: TestPostgres, sql: string, options?: TestMirrorOptions): Promise<TestMirror> {
  const db = await server.createDatabase(options?.database);
  await db.ownerSql(sql);
  const mirror = await TestMirror.open(db, options);
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(mirror.logged.slice(-40).join("\n"));
    await mirror.dispose();
    await db.drop();
  });
  return mirror;
}
