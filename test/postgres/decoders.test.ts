import fc from "fast-check";
import type pg from "pg";
import { afterAll, beforeAll, expect, test } from "vitest";
import { valuesOf } from "../../src/columns/index.js";
import {
  ColumnDecoder,
  Connection,
  copyRows,
  type DecodedColumn,
  describeTables,
  type Extent,
  fittedColumn,
  INSERT,
  inputOf,
  mappedType,
  printedValues,
  RowChangeReader,
  uniteExtents,
} from "../../src/postgres/index.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";
import { canonicalRows, canonicalValue, PINNED_SETTINGS } from "../support/source-oracle.js";
import { OWN_TYPES, VALUES } from "./generated-values.js";
import { openSlot } from "./slot-reader.js";

const SEED = Number(process.env.LAKE_TEST_SEED ?? 1);
const ROWS = 400;

let server: TestPostgres;
let db: Connection;
let oracle: pg.Client;
let streamed: () => Promise<Buffer[]>;

beforeAll(async () => {
  // Lake's sessions must not inherit any of these.
  server = await startPostgres({
    timezone: "Asia/Kathmandu",
    datestyle: "German",
    intervalstyle: "iso_8601",
    extra_float_digits: -5,
    bytea_output: "escape",
  });
  const database = await server.createDatabase();
  oracle = await database.connect();
  await oracle.query(`${PINNED_SETTINGS}; ${OWN_TYPES}; CREATE PUBLICATION everything FOR ALL TABLES`);
  db = await Connection.open(database.url);
  streamed = await openSlot(db, "everything");
});

afterAll(async () => {
  await db?.close();
  await server?.stop();
});

const outcome = ({ column, ...counts }: DecodedColumn) => ({ values: valuesOf(column), ...counts });

test.each(VALUES)("COPY, the stream and Postgres agree on values of %s", async (sql, arbitrary) => {
  const texts = fc.sample(fc.option(arbitrary, { freq: 20 }), { seed: SEED, numRuns: ROWS });
  await oracle.query(`DROP TABLE IF EXISTS t; CREATE TABLE t (v ${sql})`);
  await oracle.query(`INSERT INTO t SELECT text::${sql} FROM unnest($1::text[]) text`, [texts]);
  const oid = await db.value<number>("SELECT 'public.t'::regclass::oid");
  const shape = (await describeTables(db, [oid])).get(oid)!;
  const source = shape.columns[0]!;
  const inserts = (await streamed()).filter((message) => message[0] === INSERT);

  for (const type of [mappedType(source.type, false), mappedType(source.type, true), "string"]) {
    const copied: DecodedColumn[] = [];
    for await (const { columns } of copyRows(db, shape, [{ source, type }], {})) copied.push(columns[0]!);
    expect(copied).toHaveLength(1);

    const decoder = new ColumnDecoder(source.type, type);
    for (const message of inserts) {
      const reader = new RowChangeReader(message, 1);
      reader.read(0, message.length);
      decoder.append({ input: inputOf(message), places: reader.newCells, columnCount: 1, rowCount: 1 }, 0);
    }
    const [fromCopy, fromStream] = [outcome(copied[0]!), outcome(decoder.finish())];
    // The stream has the order of insertion, and COPY that of the heap, where short rows fill earlier pages.
    const sorted = (values: readonly unknown[]) => values.map((value) => JSON.stringify(value)).sort();
    const expected = sorted((await canonicalRows(oracle, "TABLE t", [{ name: "v", type }])).map(([value]) => value));
    for (const { values, rejects } of [fromCopy, fromStream]) {
      expect(sorted(values.map((value) => canonicalValue(type, value)))).toEqual(expected);
      expect(values.filter((value) => value === null)).toHaveLength(
        texts.filter((text) => text === null).length + rejects.length,
      );
    }
    const [copyNotes, streamNotes] = [fromCopy, fromStream].map(({ rounded, clamped, rejects, misfits }) => ({
      misfits,
      rounded,
      clamped,
      rejects: sorted(rejects.map(({ value, reason }) => [value, reason])),
    }));
    expect(copyNotes).toEqual(streamNotes);
  }

  // What the lake holds exactly prints as Postgres has it, but for subscripts and the zeros that end a free numeric.
  // The one float that a double rounds wrongly takes a digit more.
  const columns = [mappedType(source.type, false), "string"].map((type) => ({ source, type }));
  const plain = (text: unknown) =>
    /^numeric(\[\])?$/.test(sql)
      ? String(text)
          .replace(/(\.\d*?)0+\b/g, "$1")
          .replace(/\.(?!\d)/g, "")
      : String(text).replaceAll("7.0385307e-26", "7.038531e-26");
  for await (const batch of copyRows(db, shape, columns, {})) {
    const [decoded, own] = [batch.columns[0]!, valuesOf(batch.columns[1]!.column)];
    const exact = printedValues(decoded.column, source.type).flatMap((text, row) =>
      text === null || /infinity|^\[.*?\]=\{/.test(String(own[row])) ? [] : [[plain(text), plain(own[row])]],
    );
    expect(exact.length).toBeGreaterThan(0);
    expect(exact.filter(([ours, theirs]) => ours !== theirs).slice(decoded.rounded)).toEqual([]);
  }
});

test("roundings, infinities and rejects are counted as Postgres counts them", async () => {
  await oracle.query(`CREATE TABLE counted (n numeric, d date);
    INSERT INTO counted VALUES (1e-19, 'infinity'), (1.5000000000000000000000, '-infinity'), (1e20, '9999-12-31'), ('NaN', NULL)`);
  const oid = await db.value<number>("SELECT 'public.counted'::regclass::oid");
  const shape = (await describeTables(db, [oid])).get(oid)!;
  const columns = shape.columns.map((source) => ({ source, type: mappedType(source.type, false) }));
  const batches = [];
  for await (const batch of copyRows(db, shape, columns, {})) batches.push(batch.columns);
  expect(batches).toMatchObject([
    [
      {
        rounded: 1,
        rejects: [
          { row: 2, value: "100000000000000000000" },
          { row: 3, value: "NaN" },
        ],
      },
      { clamped: 2, rejects: [] },
    ],
  ]);
});

const NUMERIC = { oid: 1700, modifier: -1, sql: "numeric", baseOid: 1700, baseModifier: -1 };

/** The types that a column goes through while it reads each group of values in turn, until all of them fit. */
function moves(groups: readonly (readonly string[])[], type: object = {}) {
  const column = { attnum: 1, name: "v", notNull: false, streamed: true, type: { ...NUMERIC, ...type } };
  let extent: Extent | undefined;
  const types = [fittedColumn(column, false, extent).type];
  for (let read = 1; read <= groups.length && types.length < 20; ) {
    const decoder = new ColumnDecoder(column.type, types.at(-1)!);
    for (const text of groups.slice(0, read).flat()) {
      const places = Int32Array.of(0, text.length);
      decoder.append({ input: inputOf(Buffer.from(text)), places, columnCount: 1, rowCount: 1 }, 0);
    }
    const { misfits, rounded, rejects } = decoder.finish();
    expect(misfits !== undefined).toBe(rounded + rejects.length > 0);
    if (misfits) {
      extent = uniteExtents(extent, misfits);
      types.push(fittedColumn(column, false, extent).type);
    } else read++;
  }
  return types.map((each) => (typeof each === "string" ? each : `list of ${each.type === "list" && each.element}`));
}

test.each([
  [["1.5", "-1.500000000000000000000000"], {}, "decimal(38, 18)"],
  [["0.66666666666666666667"], {}, "decimal(38, 29)"],
  [["0.66666666666666666667", "100000000000000000"], {}, "decimal(38, 20)"],
  [["0.66666666666666666667", "1000000000000000000"], {}, "string"],
  [["-150000000000000000000"], {}, "decimal(38, 8)"],
  [["-Infinity"], {}, "string"],
  [["[100:101]={NULL,0.0000000000000000004}"], { array: { dimensions: 1, delimiter: "," } }, "list of decimal(38, 28)"],
  [["{{1},{2}}"], { array: { dimensions: 1, delimiter: "," } }, "string"],
  [["294276-01-01 00:00:00"], { baseOid: 1114 }, "string"],
  [["infinity"], { baseOid: 1114 }, "timestamp"],
])("a column with %j settles on its type", (texts, type, settled) => {
  expect(moves([texts], type).at(-1)).toBe(settled);
});

test("a column settles in three passes, never moves back, and is a decimal whenever one holds all its values", () => {
  const digits = fc.tuple(fc.nat(39), fc.nat(39), fc.nat(3));
  const lopsided = digits.map(([a, b, kind]) => [kind === 0 ? 0 : kind === 1 ? a >> 1 : a, kind >= 2 ? 0 : b] as const);
  fc.assert(
    fc.property(fc.array(lopsided, { minLength: 1, maxLength: 12 }), (sizes) => {
      const texts = sizes.map(([whole, fraction]) => `${"9".repeat(whole) || "0"}.${"9".repeat(fraction)}0`);
      const needed = Math.max(...sizes.map(([whole]) => whole)) + Math.max(...sizes.map(([, fraction]) => fraction));
      const [atOnce, oneByOne] = [moves([texts]), moves(texts.map((text) => [text]))];
      expect(atOnce.length).toBeLessThanOrEqual(3);
      expect(oneByOne.length).toBeLessThanOrEqual(7);
      expect(new Set(oneByOne).size).toBe(oneByOne.length);
      for (const types of [atOnce, oneByOne]) expect(types.at(-1) === "string").toBe(needed > 38);
    }),
    { seed: SEED, numRuns: 500 },
  );
});
