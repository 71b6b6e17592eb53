import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { valueAt } from "../../src/columns/index.js";
import { fromCondaForge } from "../../src/demo/index.js";
import { typeName } from "../../src/format/index.js";
import { ColumnDecoder, inputOf, mappedType } from "../../src/postgres/index.js";
import { startDuckDb } from "../support/engines/index.js";
import { mirrorOf, type TestMirror, type TestMirrorOptions } from "../support/mirror.js";
import { startPostgres, type TestDatabase, type TestPostgres } from "../support/postgres.js";

const SEED = 20_260_101;
const RING = "(@0 0@,@4 0@,@4 4@,@0 0@)";
const ARC = "CIRCULARSTRING#(@0 0@,@2 2@,@4 0@)";
const LOOP = `COMPOUNDCURVE#(${ARC},(@4 0@,@0 0@))`;

/** `#` stands for the dimensions' letters, and `@x y@` for a point that gains those dimensions. */
const SHAPES = [
  "POINT#(@1.5 -2@)",
  "LINESTRING#(@0 0@,@1 1@)",
  `POLYGON#(${RING},${RING})`,
  "MULTIPOINT#((@1 2@),EMPTY,(@3 4@))",
  "MULTIPOINT#(EMPTY)",
  "MULTILINESTRING#((@0 0@,@1 1@),EMPTY)",
  `MULTIPOLYGON#((${RING}),EMPTY,(${RING},${RING}))`,
  "GEOMETRYCOLLECTION#(POINT#EMPTY,GEOMETRYCOLLECTION#(MULTIPOINT#((@1 2@)),LINESTRING#EMPTY),POINT#(@1 2@))",
  "GEOMETRYCOLLECTION#(GEOMETRYCOLLECTION#EMPTY)",
  `GEOMETRYCOLLECTION#(TRIANGLE#(${RING}),TIN#((${RING})),${ARC})`,
  ARC,
  LOOP,
  `CURVEPOLYGON#(${LOOP},${RING},CIRCULARSTRING#(@0 0@,@1 1@,@0 0@))`,
  `MULTICURVE#((@0 0@,@1 1@),${ARC},${LOOP})`,
  `MULTISURFACE#(CURVEPOLYGON#(${LOOP}),(${RING}))`,
  `POLYHEDRALSURFACE#((${RING}),(${RING}))`,
  `TIN#((${RING}),(${RING}))`,
  `TRIANGLE#(${RING})`,
];
const GEOMETRIES = [...SHAPES, ...new Set(SHAPES.map((shape) => shape.replace(/#.*/, "#EMPTY")))].flatMap((shape) =>
  ["", "Z", "M", "ZM"].map((extra) =>
    shape.replaceAll("#", ` ${extra} `).replace(/@(.*?)@/g, `$1${" 7".repeat(extra.length)}`),
  ),
);

let postgres: TestPostgres;

beforeAll(async () => {
  const programs = await fromCondaForge("postgresql", "pgvector", "postgis");
  if (!programs) throw new Error("This test needs `micromamba` on PATH, to install pgvector and PostGIS.");
  postgres = await startPostgres({}, programs);
}, 1_200_000);

afterAll(() => postgres?.stop());

function decode(extension: "vector" | "geometry", cell: Buffer | string) {
  const source = { oid: 0, modifier: -1, sql: extension, baseOid: 0, baseModifier: -1, extension };
  const decoder = new ColumnDecoder(source, mappedType(source, false), { preferBinary: typeof cell !== "string" });
  const bytes = Buffer.from(cell);
  decoder.append({ input: inputOf(bytes), places: Int32Array.of(0, bytes.length), columnCount: 1, rowCount: 1 }, 0);
  const { column, rejects, misfits } = decoder.finish();
  return { value: valueAt(column, 0), rejects, misfits };
}

const wkt = (value: string) => `ST_AsText(${value}, 30)`;
const ewkt = (value: string) => `coalesce('SRID=' || nullif(ST_SRID(${value}), 0) || ';', '') || ${wkt(value)}`;

describe("the decoders", () => {
  let db: TestDatabase;

  beforeAll(async () => {
    db = await postgres.createDatabase();
    await db.sql("CREATE EXTENSION postgis; CREATE EXTENSION vector");
  });

  async function expectWkt(geometries: string, values: unknown[]) {
    const forms = `${ewkt("g")} AS wkt, concat(g) AS text, geometry_send(g) AS binary, ST_AsEWKB(g, 'XDR') AS swapped`;
    const rows = await db.sql(`SELECT ${forms} FROM (${geometries}) given(g)`, [values]);
    expect(rows).toHaveLength(values.length);
    for (const form of ["text", "binary", "swapped"]) {
      const wrong = rows.map((row) => [decode("geometry", row[form]).value, row.wkt]).filter(([a, b]) => a !== b);
      expect(wrong.slice(0, 10)).toEqual([]);
    }
  }

  test("print every kind of geometry as ST_AsText does, in every dimension, with or without an SRID", async () => {
    const texts = GEOMETRIES.flatMap((text) => [text, `SRID=4326;${text}`]);
    await expectWkt("SELECT unnest($1::text[])::geometry", texts);
  });

  test("print any coordinate with all its digits, as ST_AsText can", async () => {
    const digits = fc.bigInt({ min: -(10n ** 17n), max: 10n ** 17n });
    const written = fc
      .tuple(digits, fc.constantFrom("", "5"), fc.integer({ min: -30, max: 3 }))
      .map(([whole, last, power]) => Number(`${whole / 100n}${last}e${power}`));
    const edges = [1e-8, 1e-7, 1e-6, 1, 10, 1e15, 1e21, 1e22].flatMap((n) => [
      n,
      n * (1 - 2 ** -53),
      n * (1 + 2 ** -52),
    ]);
    const generated = fc.sample(fc.oneof(fc.double(), written), { seed: SEED, numRuns: 30_000 });
    const texts = [...edges, ...generated, Number.NaN, Infinity, -Infinity].map(String);
    await expectWkt("SELECT ST_MakePoint(1, unnest($1::float8[]))", [...texts, "-0"]);
  });

  test("ask for Postgres's own text for a geometry of an unknown kind", () => {
    for (const cell of ["01FF00000000000000", Buffer.from("01FF00000000000000", "hex")])
      expect(decode("geometry", cell)).toMatchObject({
        value: null,
        rejects: [{ value: "01FF00000000000000" }],
        misfits: { needsText: true },
      });
  });

  test("read every float of a vector exactly", async () => {
    const vector = fc.array(fc.float({ noNaN: true, noDefaultInfinity: true }), { minLength: 1, maxLength: 30 });
    const vectors = fc.sample(vector, { seed: SEED, numRuns: 500 });
    const texts = vectors.map((floats) => `[${floats.map((float) => (Object.is(float, -0) ? "-0" : float))}]`);
    const rows = await db.sql("SELECT concat(v) AS text, vector_send(v) AS binary FROM unnest($1::vector[]) v", [
      texts,
    ]);
    for (const form of ["text", "binary"])
      expect(rows.map((row) => decode("vector", row[form]).value)).toEqual(vectors);
  });

  test("refuse a value that is cut short", async () => {
    const [row] = await db.sql(`SELECT concat(g) a, geometry_send(g) b, concat(v) c, vector_send(v) d
      FROM (SELECT 'MULTILINESTRING((0 0,1 1))'::geometry g, '[1,2.5]'::vector v) given`);
    for (const [name, cell] of Object.entries(row!))
      for (let length = 0; length < cell.length; length++)
        expect(() => decode(name < "c" ? "geometry" : "vector", cell.slice(0, length))).toThrow(/not a well-formed/);
  });
});

describe("a mirror", () => {
  async function mirrorWithExtensions(sql: string, options?: TestMirrorOptions): Promise<TestMirror> {
    const mirror = await mirrorOf(postgres, 'CREATE SCHEMA "Add ons"', options);
    await mirror.db.sql('CREATE EXTENSION postgis SCHEMA "Add ons"; CREATE EXTENSION vector SCHEMA "Add ons"');
    await mirror.db.ownerSql(`SET search_path = public, "Add ons"; ${sql}`);
    mirror.cli.mirror.tables ??= ["public.*"];
    await mirror.reopen();
    return mirror;
  }

  async function expectTable(mirror: TestMirror, table: string, types: string[], query: string) {
    await mirror.sync();
    const { fields, rows } = await mirror.read(table);
    expect(fields.map(({ type }) => typeName(type))).toEqual(types);
    const expected = (await mirror.db.ownerSql(query)).map((row) => JSON.stringify(Object.values(row)));
    expect(rows.map((row) => JSON.stringify(row)).sort()).toEqual(expected.sort());
  }

  test.each([true, false])(
    "copies and streams them alike, under domains and in arrays (trigger: %s)",
    async (trigger) => {
      const insert = (first: number) => `
      INSERT INTO places SELECT n, v, v, g, g::geography, g, ARRAY[g, NULL], ARRAY[v]
      FROM generate_series(${first}, ${first + 20}) n, LATERAL (
        SELECT ARRAY[n / 7.0, -n, 1e-30]::vector v, ST_SetSRID(ST_MakePoint(n / 7.0, 50.25), 4326) g) made;
      INSERT INTO places (id, shape) VALUES (${first + 21}, NULL), (${first + 22}, ST_Buffer('POINT(1 1)'::geometry, 5, 500))`;
      const mirror = await mirrorWithExtensions(
        `CREATE DOMAIN embedding AS vector(3); CREATE DOMAIN spot AS geometry(Point, 4326); CREATE DOMAIN site AS spot;
       CREATE TABLE places (id int PRIMARY KEY, v vector, e embedding, shape geometry, globe geography, site site,
                            route spot[], many vector[]);
       ${insert(0)}`,
        { trigger },
      );
      const types = ["int", "list<float>", "list<float>", "string", "string", "string", "list<string>", "list<string>"];
      const query = `SELECT id, v::real[]::float8[] v, e::real[]::float8[] e, ${ewkt("shape")} a, ${wkt("globe")} b, ${wkt("site")} c,
      (SELECT array_agg(${wkt("stop")}) FROM unnest(route) stop), many::text[] FROM places`;
      await expectTable(mirror, "places", types, query);

      await mirror.db.ownerSql(
        `${insert(100)}; UPDATE places SET v = '[1,2]' WHERE id % 2 = 0; DELETE FROM places WHERE id = 3`,
      );
      await expectTable(mirror, "places", types, query);
      expect(await mirror.verify()).toMatchObject([{ missingRows: 0, extraRows: 0 }]);
    },
  );

  test("fills old rows with a new column's default, and DuckDB reads the result", async () => {
    const mirror = await mirrorWithExtensions("CREATE TABLE places AS SELECT 1 AS id");
    await mirror.sync();
    await mirror.db.ownerSql("ALTER TABLE places ADD v vector DEFAULT '[1,2.5]', ADD g geometry DEFAULT 'POINT(1 2)'");
    await mirror.sync();
    await mirror.cli.start("serve");
    const duckdb = await startDuckDb();
    await duckdb.connect(mirror.cli);
    const rows = await duckdb.sql("SELECT * FROM lake.public.places").finally(duckdb.stop);
    expect(rows).toEqual([{ id: 1, v: [1, 2.5], g: "POINT(1 2)" }]);
  });

  test("keeps Postgres's own text for `types: string`, and for a geometry in the key", async () => {
    const insert = (srid: number) => `INSERT INTO places SELECT g, g, '[1,2]' FROM ST_Point(1, 2, ${srid}) g`;
    const mirror = await mirrorWithExtensions(
      `CREATE TABLE places (id geometry PRIMARY KEY, g geometry, v vector); ${insert(4326)}`,
      { mirror: { tables: [{ from: "public.places", types: { g: "string", v: "string" } }] } },
    );
    await mirror.sync();
    await mirror.db.ownerSql(insert(3857));
    const query = "SELECT concat(id) id, concat(g) g, concat(v) v FROM places";
    await expectTable(mirror, "places", ["string", "string", "string"], query);
  });

  test("copies again when `types:` turns WKT into Postgres's own text", async () => {
    const mirror = await mirrorWithExtensions("CREATE TABLE places AS SELECT ST_Point(1, 2, 4326) AS g");
    await expectTable(mirror, "places", ["string"], "SELECT 'SRID=4326;POINT(1 2)'");
    mirror.cli.mirror.tables = [{ from: "public.places", types: { g: "string" } }];
    await mirror.reopen();
    await expectTable(mirror, "places", ["string"], "SELECT concat(g) FROM places");
  });

  test("masks a geometry and a vector alike in the copy and the stream", async () => {
    const insert = (id: number) => `INSERT INTO places VALUES (${id}, 'POINT(1 2)', '[1,2]')`;
    const tables = [{ from: "public.places", mask: { g: "hash", v: "redact" } }];
    const mirror = await mirrorWithExtensions(
      `CREATE TABLE places (id int PRIMARY KEY, g geometry, v vector); ${insert(1)}`,
      {
        mirror: { tables, mask_key: "a key that only this test knows, and long enough" },
      },
    );
    await mirror.sync();
    await mirror.db.ownerSql(insert(2));
    await mirror.sync();
    const [first, second] = await mirror.rows("places");
    expect(first).toMatchObject({ g: expect.stringMatching(/^[0-9a-f]{64}$/), v: "[redacted]" });
    expect(second).toMatchObject({ g: first!.g, v: first!.v });
  });

  test("of a query maps them in the same way", async () => {
    const { cli } = await mirrorWithExtensions(
      "CREATE TABLE places AS SELECT g AS id, g, '[1,2]'::vector AS v FROM ST_Point(1, 2) g",
    );
    cli.config.mirrors = {
      app: { source: cli.mirror.source, query: "SELECT * FROM places", to: "public.seen", key: ["id"] },
    };
    await cli.call("sync");
    expect(JSON.parse(await cli.call("sql", "--format", "json", "SELECT * FROM seen"))).toEqual([
      { id: "0101000000000000000000F03F0000000000000040", g: "POINT(1 2)", v: [1, 2] },
    ]);
  });

  test("leaves a user's own types of those names as text", async () => {
    const mirror = await mirrorWithExtensions(
      `CREATE TYPE public.vector AS (x int, y int); CREATE TYPE public.geometry AS ENUM ('flat');
       CREATE DOMAIN public.geography AS text;
       CREATE TABLE places (v vector, g geometry, h geography); INSERT INTO places VALUES ((1, 2), 'flat', 'hilly')`,
    );
    await mirror.sync();
    await mirror.db.ownerSql("INSERT INTO places SELECT * FROM places");
    await expectTable(mirror, "places", ["string", "string", "string"], "SELECT v::text, g::text, h FROM places");
  });
});
