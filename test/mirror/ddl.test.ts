import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { TestMirror } from "../support/mirror.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";
import { foreseen, happened, type Judgement, rehearsalOf } from "../support/rehearsal.js";
import type { SourceTable } from "../support/source-oracle.js";
import { DDL_CASES, ORDERS } from "./ddl-cases.js";

const server: TestPostgres = await startPostgres();
afterAll(() => server.stop());

const cases = Object.entries(DDL_CASES)
  .map(([name, rest], at) => ({ name, schema: `s${at}`, ...rest }))
  .filter(({ since = 0 }) => since <= server.major)
  // From 18 on, a stored generated column is streamed from the start.
  .map((each) =>
    server.major >= 18 && each.changes[0] === "change_generated g"
      ? { ...each, changes: [], copy: "never" as const }
      : each,
  );

describe.for([true, false])("with the event trigger: %s", (trigger) => {
  let mirror: TestMirror;
  const filesBefore = new Map<string, string[]>();
  let loggedBefore: number;
  let changes: Awaited<ReturnType<TestMirror["schemaChanges"]>>;
  let tables: SourceTable[];

  let judgements: { real: Judgement; rehearsed: Judgement };

  async function inSchema(schema: string, statements: string | readonly string[], { ownerSql } = mirror.db) {
    await ownerSql(`SET search_path = ${schema}`);
    for (const sql of [statements].flat().map((text) => text.replaceAll("$s", schema)))
      await ownerSql(/^(VACUUM|COMMIT)/.test(sql) ? sql : `BEGIN; ${sql}; COMMIT`);
  }

  // The mirror is stopped meanwhile, so that what it can know of each migration does not depend on timing.
  beforeAll(async () => {
    mirror = await TestMirror.open(await server.createDatabase(), { trigger });
    for (const { schema, setup = ORDERS } of cases) await inSchema(schema, `CREATE SCHEMA ${schema}; ${setup}`);
    await mirror.sync();
    for (const { schema } of cases.filter(({ sameFiles }) => sameFiles))
      filesBefore.set(schema, await mirror.files(`${schema}.t`));
    loggedBefore = mirror.logged.length;
    const earlier = (await mirror.schemaChanges()).length;
    for (const { schema, sql } of cases) await inSchema(schema, sql);
    await mirror.sync();
    [tables, changes] = [await mirror.sourceTables(), (await mirror.schemaChanges()).slice(earlier)];

    const scratch = await server.createDatabase();
    for (const { schema, setup = ORDERS } of cases)
      await inSchema(schema, `CREATE SCHEMA ${schema}; ${setup}`, scratch);
    const report = await rehearsalOf(mirror.cli.configFile, trigger ? scratch.url : scratch.ownerUrl, async () => {
      for (const { schema, sql } of cases) await inSchema(schema, sql, scratch);
    });
    judgements = {
      real: await happened(mirror, { changes: earlier, lines: loggedBefore }),
      rehearsed: foreseen(report),
    };
  }, 300_000);

  afterAll(() => mirror?.dispose());

  test("a rehearsal foresees every change, copy and verdict", () => {
    const { real, rehearsed } = judgements;
    // Without the trigger, rows that are written between two changes cost a copy, and a rehearsal sees no rows.
    const forRows = "true (the stream does not tell which columns its rows had)";
    const changes = trigger ? real.changes : real.changes.map((line) => line.replace(forRows, "false (null)"));
    expect(real.verdicts).not.toEqual([]);
    expect(rehearsed).toEqual({ ...real, changes });
  });

  for (const { name, schema, changes: watched, unwatched, copy, rows = {}, sameFiles } of cases) {
    test(`the lake follows ${name}`, async () => {
      const own = new RegExp(`(^|Copied )${schema}[._]`);
      for (const table of tables)
        if (own.test(`${table.schema}.`) && !rows[table.name]) await mirror.expectTable(table);
      for (const [table, query] of Object.entries(rows)) await mirror.expectRows(`${schema}.${table}`, query);

      const copies = mirror.logged.slice(loggedBefore).filter((line) => own.test(line));
      expect(copies.length > 0, `whether it cost a copy ${copies}`).toBe(
        copy === "always" || (copy === "unwatched" && !trigger),
      );
      if (sameFiles) expect(await mirror.files(`${schema}.t`)).toEqual(filesBefore.get(schema));

      const recorded = changes.filter(({ table }) => own.test(table));
      expect(recorded.map(({ kind, column }) => [kind, column].filter(Boolean).join(" ")).sort()).toEqual(
        [...((!trigger && unwatched) || watched)].sort(),
      );
      expect(recorded.some(({ copied, copy_reason }) => copied && copy_reason)).toBe(copies.length > 0);
    });
  }
});
