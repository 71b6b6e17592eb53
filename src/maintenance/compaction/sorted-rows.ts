import { type Batch, byteSize, type Column, concat, concatBatches, takeBatch } from "../../columns/index.js";
import type { SortOrder } from "../../format/index.js";
import { sortedPlaces, sortKey } from "./sorting.js";

const PIECE_ROWS = 32_768;

/**
 * Sorts rows that can be read any number of times, in bounded memory and with no temporary file. The first reading
 * keeps only the keys, and each further one picks out the next stretch of the result: `windowBytes` of rows
 * before compression, which take as much again to put in order.
 */
export async function* sortedRows(
  read: () => AsyncIterable<Batch>,
  order: SortOrder,
  windowBytes: number,
): AsyncIterable<Batch> {
  let keys: Column[][] = [];
  let totalBytes = 0;
  for await (const batch of read()) {
    keys.push(order.fields.map((field) => sortKey(batch, field)));
    totalBytes += batch.columns.reduce((sum, column) => sum + byteSize(column), 0);
  }
  if (keys.length === 0) return;
  const places = sortedPlaces(
    order,
    order.fields.map((_, at) => concat(keys.map((each) => each[at]!))),
  );
  keys = [];
  const windowRows = Math.ceil(places.length / Math.ceil(totalBytes / windowBytes));
  for (let start = 0; start < places.length; start += windowRows) {
    const sources = new Int32Array(Math.min(windowRows, places.length - start));
    const parts: Batch[] = [];
    let [seen, taken] = [0, 0];
    for await (const batch of read()) {
      const rows: number[] = [];
      for (let row = 0; row < batch.length; row++) {
        const place = places[seen++]! - start;
        if (place < 0 || place >= sources.length) continue;
        sources[place] = taken++;
        rows.push(row);
      }
      parts.push(takeBatch(batch, Int32Array.from(rows)));
    }
    const window = concatBatches(parts.splice(0));
    for (let at = 0; at < sources.length; at += PIECE_ROWS)
      yield takeBatch(window, sources.subarray(at, at + PIECE_ROWS));
  }
}
