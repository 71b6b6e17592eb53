import { count } from "../base/index.js";
import { type Column, formatValue, valueAt } from "../columns/index.js";
import type { CopiedColumn, DecodedColumn } from "../postgres/index.js";
import type { Storage } from "../storage/index.js";
import { type DataFile, DataFileWriter } from "../writer/index.js";
import { microsOf, REJECTS, systemRows } from "./tables.js";

export interface ColumnTally {
  readonly column: string;
  readonly rounded: number;
  readonly clamped: number;
  readonly rejected: number;
}

/** For people: `price: 3 values had to be rounded.` */
export function describeTally({ column, rounded, clamped, rejected }: ColumnTally): string {
  const findings = [
    rejected > 0 && `${count(rejected, "value")} did not fit and became NULL; see _lake.rejects`,
    rounded > 0 && `${count(rounded, "value")} had to be rounded`,
    clamped > 0 && `${count(clamped, "infinite value")} became the first or last instant of the years 0001-9999`,
  ];
  return `${column}: ${findings.filter(Boolean).join("; ")}.`;
}

/** What became of the values that did not arrive as they were. */
export interface ValueReport {
  readonly tallies: readonly ColumnTally[];
  /** To be added to `_lake.rejects` in the commit that has the rows. */
  readonly rejects: readonly DataFile[];
}

export const EMPTY_REPORT: ValueReport = { tallies: [], rejects: [] };

export function sumTallies(tallies: readonly ColumnTally[]): ColumnTally[] {
  const sums = new Map<string, ColumnTally>();
  for (const { column, rounded, clamped, rejected } of tallies) {
    const sum = sums.get(column) ?? { rounded: 0, clamped: 0, rejected: 0 };
    sums.set(column, {
      column,
      rounded: sum.rounded + rounded,
      clamped: sum.clamped + clamped,
      rejected: sum.rejected + rejected,
    });
  }
  return [...sums.values()];
}

export function mergeReports(reports: readonly ValueReport[]): ValueReport {
  return {
    tallies: sumTallies(reports.flatMap(({ tallies }) => tallies)),
    rejects: reports.flatMap(({ rejects }) => rejects),
  };
}

/** A row for people: `region=eu, id=7`. */
export function rowText(names: readonly string[], columns: readonly Column[], row: number): string {
  return columns.map((column, at) => `${names[at]}=${formatValue(column.type, valueAt(column, row))}`).join(", ");
}

/** Counts roundings and infinities, and writes out rejected values as they come: there may be one in every row. */
export class ValueLog {
  private readonly table: string;
  private readonly writer: DataFileWriter;
  private tallies: ColumnTally[] = [];

  constructor(storage: Storage, table: string, rejectsFolder: string) {
    this.table = table;
    this.writer = new DataFileWriter(storage, { folder: rejectsFolder, fields: REJECTS.fields });
  }

  /** `key` lists attnums. */
  note(
    columns: readonly CopiedColumn[],
    decoded: readonly DecodedColumn[],
    key: readonly number[] = [],
  ): Promise<void> {
    for (const [at, { rounded, clamped, rejects }] of decoded.entries()) {
      if (rounded + clamped + rejects.length === 0 || columns[at]!.isComputed) continue;
      const column = columns[at]!.source.name;
      this.tallies = sumTallies([...this.tallies, { column, rounded, clamped, rejected: rejects.length }]);
    }
    return this.record(columns, decoded, key);
  }

  /** Writes out the rejects, and counts nothing. */
  async record(
    columns: readonly CopiedColumn[],
    decoded: readonly Pick<DecodedColumn, "column" | "rejects">[],
    key: readonly number[] = [],
  ): Promise<void> {
    const keyPlaces = [...columns.keys()].filter((at) => key.includes(columns[at]!.source.attnum));
    const keyNames = keyPlaces.map((at) => columns[at]!.source.name);
    const keyColumns = keyPlaces.map((at) => decoded[at]!.column);
    for (const [at, { rejects }] of decoded.entries()) {
      if (rejects.length === 0 || columns[at]!.isOutgrown) continue;
      const column = columns[at]!.source.name;
      const now = microsOf(Date.now());
      const rows = rejects.map(({ row, value, reason }) => {
        return [
          this.table,
          column,
          keyPlaces.length > 0 ? rowText(keyNames, keyColumns, row) : null,
          value,
          reason,
          now,
        ];
      });
      await this.writer.write(systemRows(REJECTS, rows));
    }
  }

  /** Rows on which a `where:` failed. They are held back, so their rejects tell neither key nor value. */
  async recordUnjudged(states: readonly string[]): Promise<void> {
    const now = microsOf(Date.now());
    const rows = states.map((state) => [this.table, null, null, null, `its where: failed with SQLSTATE ${state}`, now]);
    if (rows.length > 0) await this.writer.write(systemRows(REJECTS, rows));
  }

  async close(): Promise<ValueReport> {
    return { tallies: this.tallies, rejects: await this.writer.close() };
  }

  abort(): Promise<void> {
    return this.writer.abort();
  }
}
