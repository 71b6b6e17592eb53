/** A migration, run in a schema of its own. `$s` stands for that schema's name. */
export interface DdlCase {
  /** Defaults to `ORDERS`. */
  readonly setup?: string;
  /** Each string is one transaction, unless it says otherwise. The mirror meets them all at once. */
  readonly sql: string | readonly string[];
  /** What `_lake.schema_changes` gains with the trigger, as `kind` or `kind column`. */
  readonly changes: readonly string[];
  /** Whether rows are read from the source again: never, only without the trigger, or always. */
  readonly copy: "never" | "unwatched" | "always";
  /** What it gains without the trigger, where that is less. */
  readonly unwatched?: readonly string[];
  /** Lake tables that must have a query's rows, where that is not just their source's. */
  readonly rows?: Readonly<Record<string, string>>;
  /** No data file of `t` is rewritten. */
  readonly sameFiles?: true;
  readonly since?: number;
}

export const ORDERS = `CREATE TABLE t (id int PRIMARY KEY, a int, b text, c numeric(8, 2));
  INSERT INTO t SELECT i, i * 10, 'b' || i, i / 4.0 FROM generate_series(1, 5) i`;
const PARTS = `CREATE TABLE t (id int, k int, b text, PRIMARY KEY (id, k)) PARTITION BY LIST (k);
  CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF t FOR VALUES IN (2);
  INSERT INTO t SELECT i, 1 + i % 2, 'b' || i FROM generate_series(1, 6) i`;
const MOODS = `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE t (id int PRIMARY KEY, m mood, l mood[]);
  INSERT INTO t VALUES (1, 'sad', '{sad,glad}'), (2, 'glad', NULL)`;
const FAMILY = `${ORDERS}; CREATE TABLE child (extra int) INHERITS (t); INSERT INTO child VALUES (1, 2, 'c', 3, 4)`;
const KEYLESS = "CREATE TABLE t (a int, b text); INSERT INTO t VALUES (1, 'x'), (1, 'x'), (2, NULL)";
const GENERATED = `CREATE TABLE t (id int PRIMARY KEY, a int, g int GENERATED ALWAYS AS (a * 2) STORED);
  INSERT INTO t VALUES (1, 1), (2, 2)`;
const ALL_PARTS = "SELECT i AS id, 1 + i % 2 AS k, 'b' || i AS b FROM generate_series(1, 6) i";

function retype(from: string, value: string, to: string, copy: DdlCase["copy"]): DdlCase {
  return {
    setup: `CREATE TABLE t (id int PRIMARY KEY, v ${from}); INSERT INTO t VALUES (1, ${value}), (2, NULL), (3, ${value})`,
    sql: [
      `SET LOCAL TimeZone = 'Asia/Kathmandu'; ALTER TABLE t ALTER v TYPE ${to}`,
      "UPDATE t SET id = 4 WHERE id = 3",
    ],
    changes: ["change_type v"],
    copy,
  };
}

const COLUMNS: Record<string, DdlCase> = {
  "a rename with no later write": {
    sql: "ALTER TABLE t RENAME a TO z",
    changes: ["rename_column z"],
    copy: "never",
    sameFiles: true,
  },
  "a new column": { sql: "ALTER TABLE t ADD d date", changes: ["add_column d"], copy: "never", sameFiles: true },
  "a dropped column": { sql: "ALTER TABLE t DROP b", changes: ["drop_column b"], copy: "never", sameFiles: true },
  "changes between the rows of one transaction": {
    sql: `INSERT INTO t VALUES (6, 6, 'six', 6); ALTER TABLE t ADD d int; INSERT INTO t VALUES (7, 7, 'seven', 7, 7);
      ALTER TABLE t DROP a; UPDATE t SET d = 1 WHERE id IN (1, 6); ALTER TABLE t RENAME b TO a; DELETE FROM t WHERE id = 2`,
    changes: ["add_column d", "drop_column a", "rename_column a"],
    copy: "unwatched",
  },
  "a migration that is rolled back": {
    sql: ["ALTER TABLE t DROP a; INSERT INTO t VALUES (6, 'six'); ROLLBACK", "INSERT INTO t VALUES (7, 7, 'seven')"],
    changes: [],
    copy: "never",
  },
  "savepoints, rolled back and released": {
    sql: `SAVEPOINT s; ALTER TABLE t ALTER a TYPE int USING 0; ALTER TABLE t DROP b; ROLLBACK TO s; UPDATE t SET a = 1 WHERE id = 1;
      SAVEPOINT r; ALTER TABLE t ADD d int; RELEASE r; INSERT INTO t VALUES (6, 6, 'six', 6, 6)`,
    changes: ["add_column d"],
    copy: "never",
  },
  "a migration in an exception block, with a row right behind it": {
    sql: `DO $$ BEGIN BEGIN ALTER TABLE t DROP a; ALTER TABLE t ADD a int; EXCEPTION WHEN OTHERS THEN NULL; END;
      INSERT INTO t (id, a) VALUES (6, 6); END $$`,
    changes: ["drop_column a", "add_column a"],
    copy: "unwatched",
  },
  "two columns that trade names": {
    setup: "CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 10, 20)",
    sql: `INSERT INTO t VALUES (2, 11, 21); ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;
      INSERT INTO t (id, a, b) VALUES (3, 22, 12)`,
    changes: ["rename_column x", "rename_column a", "rename_column b"],
    unwatched: ["rename_column b", "rename_column a"],
    copy: "never",
  },
  "the last column, dropped and added under its name": {
    sql: [
      "UPDATE t SET c = 9 WHERE id = 1",
      "ALTER TABLE t DROP c, ADD c numeric(8, 2)",
      "UPDATE t SET c = 8 WHERE id = 2",
    ],
    changes: ["drop_column c", "add_column c"],
    copy: "unwatched",
  },
  "a column that comes and goes": {
    sql: ["ALTER TABLE t ADD d int; UPDATE t SET d = 1, a = 1", "ALTER TABLE t DROP d; ALTER TABLE t ADD e int"],
    changes: ["add_column d", "drop_column d", "add_column e"],
    unwatched: ["add_column e"],
    copy: "unwatched",
  },
  "constant defaults, one of them changed afterwards": {
    sql: [
      "INSERT INTO t VALUES (6)",
      `ALTER TABLE t ADD d text NOT NULL DEFAULT 'a "b" \\ {c}', ADD e int[] DEFAULT '{1,NULL}', ADD f timestamptz DEFAULT now(),
        ADD g bytea DEFAULT '\\x00ff', ADD h text DEFAULT 'NULL', ADD i box DEFAULT '(1,1),(0,0)', ADD j text DEFAULT ''`,
      "ALTER TABLE t ALTER d SET DEFAULT 'other'; INSERT INTO t VALUES (7); UPDATE t SET a = 0 WHERE id = 1",
    ],
    changes: [..."defghij"].map((name) => `add_column ${name}`).concat("change_default d"),
    unwatched: [..."defghij"].map((name) => `add_column ${name}`),
    copy: "never",
  },
  "a constant default on a table without a key": {
    setup: KEYLESS,
    sql: ["ALTER TABLE t ADD d int DEFAULT 7", "DELETE FROM t WHERE ctid = '(0,1)'; UPDATE t SET a = 3 WHERE a = 2"],
    changes: ["add_column d"],
    copy: "never",
  },
  "a column dropped from a table without a key, which makes twins": {
    setup: KEYLESS,
    sql: ["UPDATE t SET b = 'x'", "ALTER TABLE t DROP a", "DELETE FROM t WHERE ctid IN (SELECT ctid FROM t LIMIT 2)"],
    changes: ["drop_column a"],
    copy: "never",
  },
  "a constant default, then VACUUM FULL": {
    sql: ["ALTER TABLE t ADD d int DEFAULT 7", "COMMIT", "VACUUM FULL t", "UPDATE t SET a = 0 WHERE id = 1"],
    changes: ["add_column d"],
    copy: "unwatched",
  },
  "a volatile default": {
    sql: "ALTER TABLE t ADD d uuid DEFAULT gen_random_uuid()",
    changes: ["add_column d"],
    copy: "always",
  },
  "an identity column": {
    sql: "ALTER TABLE t ADD d int GENERATED ALWAYS AS IDENTITY",
    changes: ["add_column d"],
    copy: "always",
  },
  "a column whose domain has a default": {
    sql: "CREATE DOMAIN seven AS int DEFAULT 7; ALTER TABLE t ADD d seven",
    changes: ["add_column d"],
    copy: "never",
  },
  "NOT NULL, set after a backfill and dropped before a NULL": {
    setup: "CREATE TABLE t (id int PRIMARY KEY, a int, b int NOT NULL); INSERT INTO t VALUES (1, NULL, 1), (2, 2, 2)",
    sql: "UPDATE t SET a = 0 WHERE a IS NULL; ALTER TABLE t ALTER a SET NOT NULL, ALTER b DROP NOT NULL; INSERT INTO t VALUES (3, 3)",
    changes: ["change_not_null a", "change_not_null b"],
    copy: "never",
  },
  comments: {
    sql: "COMMENT ON COLUMN t.a IS 'it''s \"a\"'; COMMENT ON TABLE t IS 'orders'",
    changes: ["change_comment a", "change_comment"],
    copy: "never",
    sameFiles: true,
  },
  "a generated column that becomes a plain one": {
    setup: GENERATED,
    sql: ["INSERT INTO t VALUES (3, 3)", "ALTER TABLE t ALTER g DROP EXPRESSION", "UPDATE t SET g = 0 WHERE id = 1"],
    changes: ["change_generated g"],
    copy: "unwatched",
  },
  "a generated column with a new expression": {
    setup: GENERATED,
    sql: "ALTER TABLE t ALTER g SET EXPRESSION AS (a * 3)",
    changes: ["rewrite_rows"],
    copy: "always",
    since: 17,
  },
  "a new stored generated column": {
    sql: "ALTER TABLE t ADD g int GENERATED ALWAYS AS (a + 1) STORED; UPDATE t SET a = 0 WHERE id = 1",
    changes: ["add_column g"],
    copy: "always",
  },
  "a new virtual column": {
    sql: "ALTER TABLE t ADD g int GENERATED ALWAYS AS (a + 1) VIRTUAL; UPDATE t SET a = 0 WHERE id = 1",
    changes: ["add_column g"],
    copy: "always",
    since: 18,
  },
  "columns dropped by CASCADE": {
    setup: MOODS,
    sql: "DROP TYPE mood CASCADE; INSERT INTO t VALUES (3)",
    changes: ["drop_column m", "drop_column l"],
    copy: "never",
  },
};

const TYPES: Record<string, DdlCase> = {
  "int to bigint": retype("int", "-7", "bigint", "unwatched"),
  "int to bigint, by a bare cast": retype("int", "-7", "bigint USING v::bigint", "unwatched"),
  "int to bigint, computed": retype("int", "7", "bigint USING v * 100", "always"),
  "real to double": retype("real", "0.1", "float8", "unwatched"),
  "more digits": retype("numeric(5, 2)", "1.25", "numeric(20, 2)", "never"),
  "a longer varchar": retype("varchar(3)", "'abc'", "text", "never"),
  "int[] to bigint[]": retype("int[]", "'{1,NULL}'", "bigint[]", "unwatched"),
  "a larger scale": retype("numeric(5, 2)", "1.25", "numeric(9, 4)", "always"),
  "a smaller scale": retype("numeric(5, 2)", "1.25", "numeric(5, 1)", "always"),
  "bigint to int": retype("bigint", "7", "int", "always"),
  "double to real": retype("float8", "0.1", "real", "always"),
  "a shorter varchar, which trims spaces": retype("varchar(9)", "'ab     '", "varchar(3)", "always"),
  "a longer char, which pads": retype("char(2)", "'a'", "char(5)", "always"),
  "a coarser timestamp": retype("timestamp", "'2020-01-01 00:00:00.6'", "timestamp(0)", "always"),
  "a time zone": retype("timestamp", "'2020-01-01 12:00'", "timestamptz", "always"),
  "int to oid, which rewrites nothing": retype("int", "-1", "oid", "always"),
  "text to jsonb": retype("text", `'{"b":1,  "a":2}'`, "jsonb USING v::jsonb", "always"),
  "a scalar to an array": retype("int", "1", "int[] USING ARRAY[v]", "always"),
  "the same type, computed": {
    sql: "ALTER TABLE t ALTER a TYPE int USING -a",
    changes: ["rewrite_rows"],
    copy: "always",
  },
  "the same type, computed inside a function": {
    sql: "DO $$ BEGIN EXECUTE 'ALTER TABLE t ALTER a TYPE int US' || 'ING -a'; END $$",
    changes: ["rewrite_rows"],
    copy: "always",
  },
  "the same type, computed inside a SQL function": {
    setup: `${ORDERS}; CREATE FUNCTION migrate() RETURNS void LANGUAGE sql AS 'ALTER TABLE t ALTER a TYPE int USING -a'`,
    sql: "SELECT migrate()",
    changes: ["rewrite_rows"],
    copy: "always",
  },
  "a type changed and changed back": {
    sql: ["ALTER TABLE t ALTER c TYPE int", "ALTER TABLE t ALTER c TYPE numeric(8, 2)"],
    changes: ["change_type c", "change_type c"],
    unwatched: ["rewrite_rows"],
    copy: "always",
  },
  "a widened key": {
    sql: "UPDATE t SET a = 0 WHERE id = 1; ALTER TABLE t ALTER id TYPE bigint; UPDATE t SET id = id + 5000000000 WHERE id < 3",
    changes: ["change_type id"],
    copy: "unwatched",
  },
  "a key of another type": {
    sql: "ALTER TABLE t ALTER id TYPE text USING 'k' || id; DELETE FROM t WHERE id = 'k1'",
    changes: ["change_type id"],
    copy: "always",
  },
  "a new enum label": {
    setup: MOODS,
    sql: "ALTER TYPE mood ADD VALUE 'mad'",
    changes: [],
    copy: "never",
    sameFiles: true,
  },
  "a renamed enum label": {
    setup: MOODS,
    sql: "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
    changes: ["rename_enum_label"],
    copy: "always",
  },
  "an enum label that is renamed, used and renamed back": {
    setup: MOODS,
    sql: [
      "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
      "INSERT INTO t VALUES (3, 'blue')",
      "ALTER TYPE mood RENAME VALUE 'blue' TO 'sad'",
    ],
    changes: ["rename_enum_label", "rename_enum_label"],
    unwatched: ["rewrite_rows"],
    copy: "always",
  },
  "a composite type with a new member": {
    setup: "CREATE TYPE pair AS (x int); CREATE TABLE t (id int PRIMARY KEY, p pair); INSERT INTO t VALUES (1, ROW(1))",
    sql: "ALTER TYPE pair ADD ATTRIBUTE y int",
    changes: ["change_composite_type"],
    copy: "always",
  },
};

const TABLES: Record<string, DdlCase> = {
  "a new table": {
    sql: "CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)",
    changes: ["add_table"],
    copy: "always",
  },
  "CREATE TABLE AS, then updates without a key": {
    sql: "CREATE TABLE u AS TABLE t; UPDATE u SET a = 0 WHERE id = 1",
    changes: ["add_table"],
    copy: "always",
  },
  "an unlogged table that becomes logged": {
    setup: "CREATE UNLOGGED TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)",
    sql: "ALTER TABLE t SET LOGGED",
    changes: ["add_table"],
    copy: "always",
  },
  "a renamed table": {
    sql: "UPDATE t SET a = 0 WHERE id = 1; ALTER TABLE t RENAME TO u; DELETE FROM u WHERE id = 2",
    changes: ["rename_table"],
    copy: "never",
  },
  "a table that is renamed together with a column": {
    sql: "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME a TO z",
    changes: ["rename_table", "rename_column z"],
    copy: "never",
  },
  "a table moved to another schema": {
    sql: "CREATE SCHEMA $s_other; ALTER TABLE t SET SCHEMA $s_other; DELETE FROM $s_other.t WHERE id = 2",
    changes: ["rename_table"],
    copy: "never",
  },
  "a renamed schema": { sql: "ALTER SCHEMA $s RENAME TO $s_new", changes: ["rename_table"], copy: "never" },
  "two tables that trade names": {
    setup: `${ORDERS}; CREATE TABLE u (x text PRIMARY KEY); INSERT INTO u VALUES ('u')`,
    sql: "ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u; INSERT INTO t VALUES ('new')",
    changes: ["rename_table", "rename_table", "rename_table"],
    unwatched: ["rename_table", "rename_table"],
    copy: "never",
  },
  "a table swapped with a new twin": {
    sql: `CREATE TABLE twin (LIKE t INCLUDING ALL); INSERT INTO twin SELECT id, -a, b FROM t;
      ALTER TABLE t RENAME TO old; ALTER TABLE twin RENAME TO t`,
    changes: ["rename_table", "add_table"],
    copy: "always",
  },
  "a table replaced by a twin that is already mirrored": {
    setup: `${ORDERS}; CREATE TABLE twin (id bigint PRIMARY KEY, b int); INSERT INTO twin VALUES (1, 1)`,
    sql: "DROP TABLE t; ALTER TABLE twin RENAME TO t; INSERT INTO t VALUES (2, 2)",
    changes: ["rename_table", "drop_table", "add_table"],
    copy: "always",
  },
  "a dropped table, which keeps its rows": {
    sql: "DROP TABLE t",
    changes: ["drop_table"],
    copy: "never",
    rows: { t: "SELECT i AS id, i * 10 AS a, 'b' || i AS b, i / 4.0 AS c FROM generate_series(1, 5) i" },
  },
  "a table dropped and created again": {
    sql: "DROP TABLE t; CREATE TABLE t (b int, id text PRIMARY KEY, z date); INSERT INTO t VALUES (1, 'one')",
    changes: ["drop_table", "add_table"],
    copy: "always",
  },
  "a key replaced by another": {
    sql: `UPDATE t SET b = 'x' WHERE id = 1; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (a);
      UPDATE t SET id = 1 WHERE id < 4; DELETE FROM t WHERE a = 20`,
    changes: ["change_not_null a", "change_key"],
    copy: "never",
  },
  "a key for a table that had none": {
    setup: KEYLESS,
    sql: "DELETE FROM t WHERE ctid = '(0,1)'; ALTER TABLE t ADD PRIMARY KEY (a); UPDATE t SET b = 'y'",
    changes: ["change_not_null a", "change_key"],
    copy: "never",
  },
  "TRUNCATE, CLUSTER and a new index": {
    sql: "TRUNCATE t; INSERT INTO t VALUES (2), (1); CLUSTER t USING t_pkey; CREATE INDEX ON t (a); DELETE FROM t WHERE id = 2",
    changes: [],
    copy: "never",
  },
  "a parent's new column, which its child inherits": {
    setup: FAMILY,
    sql: "ALTER TABLE t ADD d int DEFAULT 1; UPDATE t SET a = 0 WHERE id = 1",
    changes: ["add_column d", "add_column d"],
    copy: "never",
  },
  "a parent's computed type change": {
    setup: FAMILY,
    sql: "ALTER TABLE t ALTER a TYPE bigint USING a + 1",
    changes: ["change_type a", "change_type a"],
    copy: "always",
  },
  "a child that leaves its parent": {
    setup: FAMILY,
    sql: "ALTER TABLE child NO INHERIT t; TRUNCATE t; UPDATE child SET a = 0",
    changes: [],
    copy: "never",
  },
};

const PARTITIONS: Record<string, DdlCase> = {
  "a new partition": {
    setup: PARTS,
    sql: "CREATE TABLE p3 PARTITION OF t FOR VALUES IN (3); INSERT INTO t VALUES (1, 3, 'new')",
    changes: ["add_partition"],
    copy: "unwatched",
  },
  "an attached partition with its columns in another order": {
    setup: PARTS,
    sql: [
      `CREATE TABLE p3 (b text, gone int, k int NOT NULL, id int NOT NULL); ALTER TABLE p3 DROP gone;
        INSERT INTO p3 VALUES ('x', 3, 1), ('y', 3, 2); ALTER TABLE t ATTACH PARTITION p3 FOR VALUES IN (3)`,
      "UPDATE t SET b = 'z' WHERE id = 1",
    ],
    changes: ["add_partition"],
    copy: "always",
  },
  "a mirrored table that becomes a partition": {
    setup: `${PARTS}; CREATE TABLE p3 (LIKE t INCLUDING ALL); INSERT INTO p3 VALUES (1, 3, 'x')`,
    sql: "INSERT INTO p3 VALUES (2, 3); ALTER TABLE t ATTACH PARTITION p3 FOR VALUES IN (3); INSERT INTO p3 VALUES (3, 3)",
    changes: ["add_partition", "drop_table"],
    copy: "always",
  },
  "a truncated partition": {
    setup: PARTS,
    sql: "TRUNCATE p1; INSERT INTO t VALUES (2, 1, 'again')",
    changes: [],
    unwatched: ["rewrite_rows"],
    copy: "unwatched",
  },
  "rows that move between partitions": { setup: PARTS, sql: "UPDATE t SET k = 3 - k", changes: [], copy: "never" },
  "a dropped partition, whose rows stay": {
    setup: PARTS,
    sql: "DROP TABLE p1",
    changes: ["remove_partition"],
    copy: "never",
    rows: { t: ALL_PARTS },
  },
  "a detached partition, whose rows stay while it goes on by itself": {
    setup: PARTS,
    sql: "ALTER TABLE t DETACH PARTITION p1; DELETE FROM p1 WHERE id = 2",
    changes: ["remove_partition", "add_table"],
    copy: "always",
    rows: { t: ALL_PARTS },
  },
  "a partition that is detached, changed and attached again": {
    setup: PARTS,
    sql: "ALTER TABLE t DETACH PARTITION p1; UPDATE p1 SET b = 'unseen'; ALTER TABLE t ATTACH PARTITION p1 FOR VALUES IN (1)",
    changes: ["remove_partition", "add_partition"],
    unwatched: ["rewrite_rows"],
    copy: "always",
  },
  "a partition that is written to while it is unlogged": {
    setup: PARTS,
    sql: ["ALTER TABLE p1 SET UNLOGGED", "UPDATE p1 SET b = 'unseen'", "ALTER TABLE p1 SET LOGGED"],
    changes: ["rewrite_rows"],
    copy: "always",
  },
  "a partitioned table's new default, rename and drop": {
    setup: PARTS,
    sql: [
      "ALTER TABLE t ADD d int DEFAULT 5",
      "ALTER TABLE t RENAME id TO n; ALTER TABLE t DROP b; UPDATE t SET d = 6 WHERE n < 3",
    ],
    changes: ["add_column d", "rename_column n", "drop_column b"],
    copy: "unwatched",
  },
  "a partitioned table's computed type change": {
    setup: PARTS,
    sql: "ALTER TABLE t ALTER b TYPE text USING upper(b)",
    changes: ["rewrite_rows"],
    copy: "always",
  },
  "a new partition with partitions of its own": {
    setup: PARTS,
    sql: `CREATE TABLE p3 PARTITION OF t FOR VALUES IN (3) PARTITION BY RANGE (id); CREATE TABLE p3a PARTITION OF p3 DEFAULT;
      INSERT INTO t VALUES (1, 3, 'deep')`,
    changes: ["add_partition"],
    copy: "unwatched",
  },
  "a plain table that becomes the first partition of its successor": {
    sql: `ALTER TABLE t RENAME TO first; CREATE TABLE t (LIKE first INCLUDING ALL) PARTITION BY RANGE (id);
      ALTER TABLE t ATTACH PARTITION first DEFAULT; INSERT INTO t VALUES (6)`,
    changes: ["rename_table", "drop_table", "add_table"],
    unwatched: ["drop_table", "add_table"],
    copy: "always",
  },
};

export const DDL_CASES = { ...COLUMNS, ...TYPES, ...TABLES, ...PARTITIONS };
