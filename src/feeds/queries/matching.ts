import { type Batch, hashRows, take } from "../../columns/index.js";
import type { Field } from "../../format/index.js";
import { asOptional } from "../../format/index.js";
import type { LiveFile, Matches, TableEdit } from "../../writer/index.js";

/** Finds, for each row, a row of the table that is equal in these fields. Equal rows find different ones. */
export function findEqual(
  edit: TableEdit,
  rows: Batch,
  fields: readonly Field[],
  within?: (file: LiveFile) => boolean,
  all = false,
): Promise<Matches> {
  const columns = fields.map(({ id }) => rows.columns[rows.fields.findIndex((field) => field.id === id)]!);
  return edit.find({ fields: fields.map(asOptional), hashes: hashRows(columns, rows.length), within, all });
}

/** For each of `length` probes, the place of its match, or -1. */
function matchPlaces({ probe, length: matchCount }: Matches, length: number): Int32Array {
  const places = new Int32Array(length).fill(-1);
  for (let match = 0; match < matchCount; match++) places[probe[match]!] = match;
  return places;
}

/** The probes that found nothing. */
export function unmatched(matches: Matches, length: number): Int32Array {
  return matchPlaces(matches, length)
    .map((place, row) => (place < 0 ? row : -1))
    .filter((row) => row >= 0);
}

/** The rows, with what only the lake has of the rows that they matched. */
export async function withExtras(
  edit: TableEdit,
  rows: Batch,
  matches: Matches,
  extras: readonly Field[],
): Promise<Batch> {
  if (extras.length === 0) return rows;
  const places = matchPlaces(matches, rows.length);
  const columns = (await edit.read(matches, extras)).map((column) => take(column, places));
  return { fields: [...rows.fields, ...extras], columns: [...rows.columns, ...columns], length: rows.length };
}
