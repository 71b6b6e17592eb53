import { isLakeError } from "../../base/index.js";
import { type Batch, type Column, columnOf, nullColumn, widen } from "../../columns/index.js";
import type { Field } from "../../format/index.js";
import {
  asMigrationConflict,
  type Connection,
  type ConnectionPool,
  castValues,
  cellsOf,
  type DecodedColumn,
  holds,
  NULL_CELL,
  printedValues,
  type Shape,
  type SourceName,
  type SourceType,
} from "../../postgres/index.js";
import type { MirroredColumn } from "../options/layout.js";
import { masked } from "../options/options.js";
import { decodeCells, requireFit } from "./cells.js";
import { Obstacle } from "./obstacle.js";

/** Runs a question on the source. If a migration is in its way, the replay ends with an obstacle. */
export type AskSource = <T>(question: (db: Connection) => Promise<T>) => Promise<T>;

export function asker(source: ConnectionPool, table: SourceName, signal: AbortSignal): AskSource {
  return (question) =>
    source.use(signal, question).catch((error: unknown) => {
      if (!isLakeError(asMigrationConflict(error, table), "conflict")) throw error;
      throw new Obstacle({ leaves: [], reason: "a migration was in the way of a question to the source" });
    });
}

/** How stored rows that no copy replaces come by a column's new field. */
export interface Conversion {
  readonly from: Field;
  /** The source's type of the stored values, if that is known. */
  readonly fromType: SourceType | undefined;
  readonly fromMask: string | undefined;
  readonly to: MirroredColumn;
  /** False where a migration may have computed the new values, so that a cast could give wrong ones. */
  readonly isCast: boolean;
}

export interface ConversionTerms {
  readonly ask: AskSource;
  readonly maskKey: string | undefined;
}

type Converting = ConversionTerms & { readonly shape: Shape };

function exactly(column: Column): DecodedColumn {
  return { column, rounded: 0, clamped: 0, rejects: [] };
}

async function castTexts(
  texts: (string | null)[],
  { from, fromType, to, isCast }: Conversion,
  { ask, shape }: Converting,
): Promise<(string | null)[]> {
  // A double is what `types:` made of a number, and is printed otherwise.
  if (fromType?.sql === to.source.type.sql && (to.type === "string" || from.type !== "double")) return texts;
  return isCast ? ask((db) => castValues(db, shape.oid, texts, from.type, to.source.type)) : texts.map(() => null);
}

/** A value that the new type has no form for is a reject, so that it stays on record. */
async function convert(old: Column, conversion: Conversion, terms: Converting): Promise<DecodedColumn> {
  const { from, fromType, fromMask, to } = conversion;
  if (fromMask === to.maskId && holds(to.field.type, from.type)) return exactly(widen(old, to.field.type));
  if (fromMask) return exactly(nullColumn(to.field.type, old.length));
  const stored = printedValues(old, fromType);
  const texts = await castTexts(stored, conversion, terms);
  const { mask } = to;
  if (mask) {
    const hidden = texts.map((text) =>
      text === null ? null : masked(mask, terms.maskKey, Buffer.from(text)).toString(),
    );
    return exactly(columnOf("string", hidden));
  }
  const cells = texts.map((text) => [text === null ? NULL_CELL : Buffer.from(text)] as const);
  const decoded = decodeCells([to], cellsOf(cells, 1));
  requireFit([to], decoded);
  const { column, rejects, ...counts } = decoded[0]!;
  const reason = `the source no longer had its row when the column became ${to.source.type.sql}`;
  const lost = stored.flatMap((value, row) => (value !== null && texts[row] === null ? [{ row, value, reason }] : []));
  return { ...counts, column: widen(column, to.field.type), rejects: [...rejects, ...lost] };
}

/** The new fields' values, given rows that end with the old fields'. */
export async function convertRows(
  rows: Batch,
  conversions: readonly Conversion[],
  terms: Converting,
): Promise<DecodedColumn[]> {
  const old = rows.columns.slice(rows.columns.length - conversions.length);
  const converted: DecodedColumn[] = [];
  for (const [at, conversion] of conversions.entries()) converted.push(await convert(old[at]!, conversion, terms));
  return converted;
}
