// A reader's view of a running lake.
import { equal } from "node:assert/strict";

export async function get(address, path) {
  const response = await fetch(`${address}/v1/${path}`);
  equal(response.status, 200, `GET ${path} answered ${response.status}`);
  return response.json();
}

/** Gives a function that loads the table's metadata, cheaply while it is unchanged. Undefined until the table exists. */
export function watchTable(address, table) {
  let [etag, metadata] = [];
  return async () => {
    const headers = etag ? { "if-none-match": etag } : {};
    const response = await fetch(`${address}/v1/namespaces/public/tables/${table}`, { headers });
    if (response.ok) [etag, metadata] = [response.headers.get("etag"), (await response.json()).metadata];
    else if ([304, 404].includes(response.status)) await response.arrayBuffer();
    else throw new Error(`Loading ${table} answered ${response.status}: ${await response.text()}`);
    return metadata;
  };
}

/** A total from the summary of the latest snapshot, such as `total-records`. */
export function latestTotal(metadata, name) {
  return Number(metadata?.snapshots?.at(-1)?.summary[name] ?? 0);
}

export const loadTable = (address, table) => get(address, `namespaces/public/tables/${table}`);

const lsnValue = (lsn) => lsn.split("/").reduce((value, half) => (value << 32n) + BigInt(`0x${half}`), 0n);

/** Whether a mirror has committed to the table from beyond that position in the source's log. */
export function isPast(metadata, lsn) {
  return metadata.snapshots.some(({ summary }) => lsnValue(summary["lake.position"] ?? "0/0") > lsnValue(lsn));
}
