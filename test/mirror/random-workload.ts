import type pg from "pg";

interface Table {
  readonly name: string;
  readonly columns: { name: string; type: string }[];
  readonly key: string | null;
  /** Null for a table that is not partitioned. */
  readonly partitions: string[] | null;
}

const TYPES = ["int", "bigint", "text", "numeric(12, 2)", "numeric(20, 2)", "float8", "varchar(30)"];
/** Few names, so that they are soon used again for something else. */
const [TABLE_NAMES, COLUMN_NAMES] = [[..."pqrstuv"], [..."abcdef"]];
const PARTITION_KEYS = 5;
/** A random statement may be wrong: by its values, a constraint, a name in use or an unsupported change. */
const MISTAKES = /^(22|23|42|2B|0A)/;
const NO_IDENTITY = "55000";

/** Random writes and migrations in the schema `churn`. Every table has the columns `id` and `k`. */
export class RandomWorkload {
  /** What has been committed, for the report of a failure. */
  readonly history: string[] = [];
  #serial = 0;

  constructor(
    private client: pg.Client,
    private readonly random: (below: number) => number,
    private readonly hasTrigger: boolean,
  ) {}

  async setUp(): Promise<void> {
    await this.client.query("CREATE SCHEMA churn; SET search_path = churn");
    for (const [kind, name] of TABLE_NAMES.slice(0, 4).entries()) await this.client.query(this.creation(name, kind));
  }

  /** Goes on in another session, after the server has been away. */
  async reconnect(client: pg.Client): Promise<void> {
    this.client = client;
    await client.query("SET search_path = churn");
  }

  /** A few statements, some of them undone by a savepoint. `also` is part of the same transaction. */
  async transaction(also: string): Promise<void> {
    const done: string[] = [];
    await this.client.query(`BEGIN; ${also}`);
    for (let left = 1 + this.random(4); left > 0; left--) {
      const tables = await this.tables();
      const table = this.pick(tables);
      const sql = this.random(4) === 0 ? this.migration(table, tables) : this.write(table);
      try {
        await this.client.query(`SAVEPOINT s; ${sql}`);
        if (this.random(12) > 0) done.push(sql);
        else await this.client.query("ROLLBACK TO s");
      } catch (error) {
        const { code } = error as pg.DatabaseError;
        if (!MISTAKES.test(code!) && (this.hasTrigger || code !== NO_IDENTITY)) throw new Error(sql, { cause: error });
        await this.client.query("ROLLBACK TO s");
      }
    }
    await this.client.query("COMMIT");
    this.history.push(done.join("; "));
  }

  private pick<T>(choices: readonly T[]): T {
    return choices[this.random(choices.length)]!;
  }

  private async tables(): Promise<Table[]> {
    const { rows } = await this.client.query(`SELECT relname AS name,
      (SELECT coalesce(json_agg(json_build_object('name', attname, 'type', format_type(atttypid, atttypmod)) ORDER BY attnum), '[]')
       FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attname NOT IN ('id', 'k')) AS columns,
      (SELECT conname FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p') AS key,
      CASE relkind WHEN 'p' THEN ARRAY(SELECT inhrelid::regclass::text FROM pg_inherits WHERE inhparent = c.oid ORDER BY 1) END AS partitions
      FROM pg_class c WHERE relnamespace = 'churn'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition ORDER BY 1`);
    return rows;
  }

  private creation(name: string, kind: number): string {
    const key = kind % 2 === 0 ? ", PRIMARY KEY (id, k)" : "";
    const create = `CREATE TABLE ${name} (id int NOT NULL, k int NOT NULL, a int, b text${key})`;
    const partitions = [0, 1].map(
      (k) => `CREATE TABLE part${this.#serial++} PARTITION OF ${name} FOR VALUES IN (${k})`,
    );
    const rows = `INSERT INTO ${name} SELECT i, i % 2, i, i FROM generate_series(1, 30) i`;
    return [...(kind < 2 ? [create] : [`${create} PARTITION BY LIST (k)`, ...partitions]), rows].join("; ");
  }

  private value(type: string): string {
    const seed = this.random(1000);
    if (this.random(8) === 0) return "NULL";
    const large = `(SELECT string_agg(md5((j + ${seed})::text), '') FROM generate_series(1, 120) j)`;
    return type === "text" && this.random(3) === 0 ? large : `(${seed} + id % 3)::${type}`;
  }

  private write({ name, columns }: Table): string {
    const some = `WHERE id % 7 = ${this.random(7)}`;
    const column = columns.length > 0 ? this.pick(columns) : { name: "id", type: "int" };
    const first = this.random(300);
    const insert = () =>
      `INSERT INTO ${name} (${["id", "k", ...columns.map((each) => each.name)]})
      SELECT ${["id", this.random(PARTITION_KEYS), ...columns.map(({ type }) => this.value(type))]}
      FROM generate_series(${first}, ${first + this.random(12)}) id, generate_series(1, 2) ON CONFLICT DO NOTHING`;
    return this.pick([
      insert,
      insert,
      () => `UPDATE ${name} SET ${column.name} = ${this.value(column.type)} ${some}`,
      () => `UPDATE ${name} SET id = id + ${first} ${some}`,
      () => `UPDATE ${name} SET k = ${this.random(PARTITION_KEYS)} ${some}`,
      () =>
        `DELETE FROM ${name} WHERE (tableoid, ctid) IN (SELECT tableoid, ctid FROM ${name} ${some} ORDER BY id LIMIT 3)`,
    ])();
  }

  private migration({ name, columns, key, partitions }: Table, tables: readonly Table[]): string {
    const alter = `ALTER TABLE ${name}`;
    const [column, other] = [0, 1].map(() => this.pick(columns.length > 0 ? columns : [{ name: "a" }]).name);
    const [fresh, type, freshTable] = [this.pick(COLUMN_NAMES), this.pick(TYPES), this.pick(TABLE_NAMES)];
    const [partition, newPartition] = [this.pick([...(partitions ?? []), "absent"]), `part${this.#serial++}`];
    const [twin, k] = [this.pick(tables).name, this.random(PARTITION_KEYS)];
    const ofPartitions = [
      `CREATE TABLE ${newPartition} PARTITION OF ${name} FOR VALUES IN (${k})`,
      `CREATE TABLE ${newPartition} (LIKE ${name} INCLUDING ALL); INSERT INTO ${newPartition} (id, k) VALUES (1, ${k});
        ${alter} ATTACH PARTITION ${newPartition} FOR VALUES IN (${k})`,
      `${alter} DETACH PARTITION ${partition}`,
      `UPDATE ${twin} SET k = ${k}; ${alter} ATTACH PARTITION ${twin} FOR VALUES IN (${k})`,
      `DROP TABLE ${partition}`,
      `TRUNCATE ${partition}`,
    ];
    return this.pick([
      `${alter} ADD ${fresh} ${type}`,
      `${alter} ADD ${fresh} ${type} DEFAULT ${k}`,
      `${alter} ADD ${fresh} int DEFAULT random() * 100`,
      `${alter} DROP ${column}`,
      `${alter} DROP ${column}, ADD ${column} ${type}`,
      `${alter} RENAME ${column} TO ${fresh}`,
      `${alter} RENAME ${column} TO x; ${alter} RENAME ${other} TO ${column}; ${alter} RENAME x TO ${other}`,
      `${alter} ALTER ${column} TYPE ${type} USING ${column}::${type}`,
      `${alter} ALTER ${column} TYPE ${type} USING id + ${k}`,
      `${alter} ALTER id TYPE ${this.pick(["int", "bigint"])}`,
      `UPDATE ${name} SET ${column} = '0' WHERE ${column} IS NULL; ${alter} ALTER ${column} SET NOT NULL`,
      `${alter} ALTER ${column} DROP NOT NULL`,
      key ? `${alter} DROP CONSTRAINT ${key}` : `${alter} ADD PRIMARY KEY (id, k)`,
      `${alter} RENAME TO ${freshTable}`,
      `${alter} RENAME TO x; ALTER TABLE ${twin} RENAME TO ${name}; ALTER TABLE x RENAME TO ${twin}`,
      this.creation(freshTable, this.random(4)),
      `DROP TABLE ${name}; ${tables.length > 4 ? "" : this.creation(name, this.random(4))}`,
      `TRUNCATE ${name}`,
      ...(partitions ? [...ofPartitions, ...ofPartitions] : []),
    ]);
  }
}
