import fc from "fast-check";
import { expect, test } from "vitest";
import { computesNewValues } from "../../src/postgres/index.js";

const KEEPS = [
  "ALTER TABLE t ALTER a TYPE bigint",
  "ALTER TABLE t ALTER a TYPE bigint USING a",
  "alter table t alter column A type BIGINT using (a::int8)",
  'ALTER TABLE "t" ALTER COLUMN "a b" SET DATA TYPE bigint USING "a b"::bigint',
  "ALTER TABLE t ALTER a TYPE bigint USING CAST(a AS bigint)",
  "ALTER TABLE t ALTER a TYPE numeric(12, 2) USING a::numeric(12,2), ALTER b TYPE varchar(9) USING (b)::varchar",
  'ALTER TABLE t ALTER a TYPE text COLLATE "C" USING a::text',
  "ALTER TABLE t ALTER a TYPE double precision USING a::float8",
  'ALTER TABLE t ALTER "user" TYPE text USING "user"',
  "ALTER TABLE type ALTER type TYPE bigint USING type",
  "ALTER TABLE t ALTER a TYPE bigint, ADD PRIMARY KEY USING INDEX i; CREATE INDEX ON t USING gin (b)",
  "ALTER TABLE type ADD PRIMARY KEY USING INDEX i",
  "DELETE FROM t USING u WHERE t.a = u.a; ALTER TABLE t ALTER a TYPE bigint",
  "ALTER TABLE t ALTER a TYPE bigint -- USING a * 2",
  "ALTER TABLE t ALTER a TYPE bigint /* /* nested */ USING a * 2 */",
  "COMMENT ON TABLE t IS 'ALTER a TYPE int USING 1'; SELECT $x$ ALTER a TYPE int USING 1 $x$",
];

const COMPUTES = [
  "ALTER TABLE t ALTER a TYPE bigint USING a * 100",
  "ALTER TABLE t ALTER a TYPE bigint USING b",
  'ALTER TABLE t ALTER "A" TYPE bigint USING A',
  "ALTER TABLE t ALTER a TYPE bigint USING a::smallint::bigint",
  "ALTER TABLE t ALTER a TYPE numeric(12, 2) USING a::numeric(12, 0)",
  "ALTER TABLE t ALTER a TYPE text USING a::varchar(2)",
  "ALTER TABLE t ALTER a TYPE char(9) USING a::char",
  "ALTER TABLE t ALTER a TYPE bigint USING a, ALTER b TYPE bigint USING coalesce(b, 0)",
  "ALTER TABLE t ALTER a TYPE bigint USING a; ALTER TABLE t ALTER a SET DATA TYPE bigint USING/**/-a",
  'ALTER TABLE t ALTER "a b" TYPE int USING 0',
  "SELECT '--'; ALTER TABLE t ALTER a TYPE int USING 0",
  "SELECT 1 AS a$$; ALTER TABLE t ALTER a TYPE int USING 0; SELECT 1 AS b$$",
  "-- a line that ends in a carriage return\rALTER TABLE t ALTER a TYPE int USING 0",
  "SELECT 'a\\''; ALTER TABLE t ALTER a TYPE int USING 0; SELECT ''",
  "ALTER TABLE t ALTER alter TYPE int USING alter * 2",
  "ALTER TABLE alter ALTER type TYPE int USING 0",
  'ALTER TABLE t ALTER "user" TYPE text USING user',
  'ALTER TABLE t ALTER "null" TYPE text USING null::text',
  'ALTER TABLE t ALTER "1" TYPE int USING 1',
  'ALTER TABLE t ALTER U&"\\0061" TYPE int USING 0',
  "ALTER TABLE t ALTER prix€ TYPE int USING 0",
];

test.each(KEEPS)("old rows keep their values under %j", (sql) => expect(computesNewValues(sql)).resolves.toBe(false));

test.each(COMPUTES)("old rows may have new values after %j", (sql) =>
  expect(computesNewValues(sql)).resolves.toBe(true),
);

test("a computing clause is found whatever statements surround it", async () => {
  const others = fc.array(fc.constantFrom(...KEEPS), { maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(others, fc.constantFrom(...COMPUTES), others, (before, sql, after) =>
      computesNewValues([...before, sql, ...after].join("\n;")),
    ),
    { seed: 1 },
  );
});

test("text of any kind, up to the size that the trigger sends, counts as computing if it does not parse", async () => {
  for (const piece of ["'", '"', "$$", "$a$ $b$ ", "/*", "(", "alter ", "e'\\", "alter a type int using "])
    expect(await computesNewValues(piece.repeat(999_000 / piece.length))).toBe(true);
  expect(await computesNewValues(KEEPS[1]!)).toBe(false);
});
