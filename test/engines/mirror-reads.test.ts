import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import {
  type Engine,
  type Row,
  type SqlEngine,
  startDuckDb,
  startPyIceberg,
  startSpark,
} from "../support/engines/index.js";
import { TestLake } from "../support/lake.js";
import { startMinio, type TestMinio } from "../support/minio.js";
import { startPostgres, type TestDatabase, type TestPostgres } from "../support/postgres.js";
import { sourceRows } from "./source-rows.js";

interface Reader extends Engine {
  scan(table: string, filter?: string): Promise<Row[]>;
}

/** Each is written so that Postgres and all three engines read it alike. Engines skip files by their bounds. */
const FILTERS = [
  "id in (5, 98, 150, 1050)",
  "flag = true and small < 20",
  "big >= 1500000000000",
  "wide < 2.5",
  "total < -150.0001",
  "day = '2020-01-06'",
  "stamp < '2020-01-01T05:00:00'",
  "instant >= '2020-05-01T00:00:00+00:00'",
  "feeling = 'sad'",
  "doc is null",
];

const STAGES = [
  { stage: "the first copy", sql: [], filters: [...FILTERS, "label > 'thing 95'", "price = 1.25"] },
  {
    stage: "inserts, updates and deletes",
    sql: [
      "CALL add_things(101)",
      `UPDATE things SET n = -id, label = 'changed' WHERE id % 5 = 0;
       UPDATE things SET id = id + 1000 WHERE id IN (50, 150);
       DELETE FROM things WHERE id % 7 = 3;
       DELETE FROM visits WHERE ctid IN (SELECT ctid FROM visits LIMIT 4)`,
      `UPDATE things SET small = 0 WHERE id % 10 = 0;
       DELETE FROM things WHERE id % 11 = 0;
       UPDATE visits SET seconds = NULL WHERE page = 'page 1'`,
    ],
    filters: [...FILTERS, "label = 'changed'", "n < 0"],
  },
  {
    stage: "renames, widenings, new columns and SET NOT NULL",
    sql: [
      `ALTER TABLE things RENAME label TO title;
       ALTER TABLE things RENAME body TO label;
       ALTER TABLE things ALTER n TYPE bigint, ALTER single TYPE float8, ALTER price TYPE numeric(20, 2), ALTER id TYPE bigint;
       ALTER TABLE things DROP clock, DROP span, ADD span int, ADD region text DEFAULT 'eu';
       ALTER TABLE visits RENAME page TO path`,
      `INSERT INTO things (id, n, single, price, title, span) VALUES (5000000000, 5000000000, 0.1, 123456789012.34, 'new', 1);
       DELETE FROM things WHERE id = 1;
       UPDATE things SET title = 'untitled' WHERE title IS NULL`,
      "ALTER TABLE things ALTER title SET NOT NULL",
    ],
    filters: [
      ...FILTERS,
      "n > 3000000000",
      "n = 6",
      "single < 1.5",
      "price > 40.00",
      "title = 'changed'",
      "label is null",
      "span is null",
      "region = 'eu'",
    ],
  },
];

const inOrder = (rows: Row[]) => rows.map((row) => JSON.stringify(row)).sort();
const idsOf = (rows: Row[]) => rows.map(({ id }) => Number(id)).sort((a, b) => a - b);

function reader(engine: SqlEngine): Reader {
  return { ...engine, scan: (table, filter = "true") => engine.sql(`SELECT * FROM lake.${table} WHERE ${filter}`) };
}

let postgres: TestPostgres;
let minio: TestMinio;
let readers: Record<string, Reader>;

beforeAll(async () => {
  [postgres, minio] = await Promise.all([startPostgres(), startMinio()]);
  const [duckdb, PyIceberg, spark] = await Promise.all([startDuckDb(), startPyIceberg(), startSpark()]);
  readers = { DuckDB: reader(duckdb), PyIceberg, Spark: reader(spark) };
});

afterAll(() => Promise.all([postgres, minio, ...Object.values(readers ?? {})].map((server) => server?.stop())));

describe.each([
  { place: "disk", format: 2 },
  { place: "MinIO", format: 2 },
  { place: "disk", format: 3 },
])("a mirror on $place in format $format", ({ place, format }) => {
  let database: TestDatabase;
  let lake: TestLake;

  beforeAll(async () => {
    database = await postgres.createDatabase();
    await database.sql(readFileSync(new URL("every-type.sql", import.meta.url), "utf8"));
    lake = new TestLake({
      source: database.url,
      s3: place === "MinIO" ? minio : undefined,
      config: { format_version: format },
    });
    await lake.start();
    await lake.wait();
    for (const engine of Object.values(readers)) await engine.connect(lake);
  });

  afterAll(() => lake.dispose());

  describe.each(STAGES)("after $stage", ({ sql, filters }) => {
    beforeAll(async () => {
      for (const transaction of sql) {
        await database.sql(transaction);
        await lake.wait();
      }
    });

    describe.each(["DuckDB", "PyIceberg", "Spark"])("%s", (name) => {
      test("reads the rows and columns that Postgres holds", async () => {
        for (const table of ["things", "visits", "nothing"])
          expect(inOrder(await readers[name]!.scan(`public.${table}`))).toEqual(
            inOrder(await sourceRows(database, table)),
          );
      });

      test("finds the rows that Postgres finds with a filter", async () => {
        for (const filter of filters) {
          const expected = idsOf(await database.sql(`SELECT id FROM things WHERE ${filter}`));
          expect(expected, filter).not.toEqual([]);
          expect.soft(idsOf(await readers[name]!.scan("public.things", filter)), filter).toEqual(expected);
        }
      });
    });
  });
});

test("every engine reads a version with a kept column and one that is cast back", async () => {
  const database = await postgres.createDatabase();
  await database.sql(`CREATE TABLE orders (id int PRIMARY KEY, zip int NOT NULL, coupon text);
    INSERT INTO orders VALUES (1, 10115, 'a'), (2, 75001, 'b')`);
  const lake = new TestLake({ source: database.url });
  onTestFinished(() => lake.dispose());
  await lake.start();
  await lake.wait();
  await database.sql("ALTER TABLE orders DROP coupon, ALTER zip TYPE text");
  await lake.wait();
  await database.sql("UPDATE orders SET zip = '10117' WHERE id = 1; INSERT INTO orders VALUES (3, 'SW1A')");
  await lake.wait();
  const rows = [
    { id: 1, zip: 10117, coupon: "a" },
    { id: 2, zip: 75001, coupon: "b" },
    { id: 3, zip: null, coupon: null },
  ];
  for (const [name, engine] of Object.entries(readers)) {
    await engine.connect(lake);
    expect(inOrder(await engine.scan("public.orders_v1")), name).toEqual(inOrder(rows));
    expect(idsOf(await engine.scan("public.orders_v1", "zip > 20000")), name).toEqual([2]);
    expect(idsOf(await engine.scan("public.orders", "zip = 'SW1A'")), name).toEqual([3]);
  }
});
