import { expect } from "vitest";
import { openSql } from "../../src/lake/index.js";
import type { TestMirror } from "../support/mirror.js";

export async function query(mirror: TestMirror, sql: string) {
  return (await (await openSql(mirror.lake)).query(sql)).rows;
}

/** Has each table of a simple query read at that time. */
export function asOf(sql: string, time: string): string {
  return sql.replace(/(FROM|JOIN) \w+/g, `$& FOR SOURCE_TIME AS OF TIMESTAMPTZ '${time}'`);
}

/** What the source answered at some instants. */
export class Past {
  private readonly answers: { sql: string; time: string; rows: string[] }[] = [];

  constructor(private readonly mirror: TestMirror) {}

  async now(): Promise<string> {
    return (await this.mirror.db.ownerSql("SELECT clock_timestamp()::text AS now"))[0].now;
  }

  /** Nothing may write to the source meanwhile. */
  async record(sql: string): Promise<void> {
    const rows = (await this.mirror.db.ownerSql(sql)).map((row) => Object.values(row).join());
    this.answers.push({ sql, time: await this.now(), rows: rows.sort() });
  }

  async expectFound(): Promise<void> {
    for (const [index, { sql, time, rows }] of this.answers.entries()) {
      const found = await query(this.mirror, asOf(sql, time));
      expect.soft(found.map((row) => row.join()).sort(), `answer ${index}: ${sql}`).toEqual(rows);
    }
  }
}
