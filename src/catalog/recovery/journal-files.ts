import { LakeError, mapConcurrently } from "../../base/index.js";
import { shape } from "../../format/index.js";
import { READS_AT_ONCE } from "../../reader/index.js";
import { joinLocation, type Storage } from "../../storage/index.js";
import { type CatalogContents, readContents } from "../model/contents.js";
import type { JournalPart, JournalRow } from "../store/journal.js";
import { JsonFile } from "./json-file.js";

/** In the warehouse. */
export const CATALOG_FOLDER = "_lake_catalog";
/** What release 0.1 kept in place of a journal. */
export const NAMES_FILE = `${CATALOG_FOLDER}/names.json`;

const { object, listOf, natural, oneOf, text } = shape;
const rows = listOf(object({ kind: oneOf("namespaces", "entries", "state"), key: text }, { value: text }));
const PART = new JsonFile<JournalPart>(1, object({ after: natural, revision: natural, rows }));

export interface JournalFile {
  readonly url: string;
  readonly revision: number;
  readonly isCheckpoint: boolean;
}

export function writeJournalFile(storage: Storage, warehouse: string, part: JournalPart): Promise<void> {
  const name = `${String(part.revision).padStart(12, "0")}${part.after === 0 ? ".checkpoint" : ""}.json`;
  return PART.write(storage, joinLocation(warehouse, CATALOG_FOLDER, "journal", name), part);
}

/** Oldest first. */
export async function listJournal(storage: Storage, warehouse: string): Promise<JournalFile[]> {
  const files: JournalFile[] = [];
  for await (const { url } of storage.list(joinLocation(warehouse, CATALOG_FOLDER, "journal"))) {
    const [, revision, checkpoint] = /\/(\d{12})(\.checkpoint)?\.json$/.exec(url) ?? [];
    if (revision) files.push({ url, revision: Number(revision), isCheckpoint: checkpoint !== undefined });
  }
  return files.sort((a, b) => a.revision - b.revision);
}

/** The latest checkpoint with all changes since. Undefined without a journal, and "invalid" if a part is lost. */
export async function readJournal(storage: Storage, warehouse: string): Promise<CatalogContents | undefined> {
  const files = await listJournal(storage, warehouse);
  if (files.length === 0) return undefined;
  const checkpoint = files.findLast(({ isCheckpoint }) => isCheckpoint);
  const needed = files.filter((file) => file === checkpoint || file.revision > (checkpoint?.revision ?? 0));
  const parts = await mapConcurrently(needed, READS_AT_ONCE, ({ url }) => PART.read(storage, url));
  const latest = new Map<string, JournalRow>();
  let revision = 0;
  for (const [index, part] of parts.entries()) {
    if (!part || part.after > revision)
      throw new LakeError("invalid", `The journal lacks the file before ${needed[index]?.url}.`);
    for (const row of part.rows) latest.set(`${row.kind} ${row.key}`, row);
    revision = part.revision;
  }
  const kept = (wanted: JournalRow["kind"]): { key: string; value: string }[] =>
    [...latest.values()].flatMap(({ kind, key, value }) =>
      kind === wanted && value !== undefined ? { key, value } : [],
    );
  const parsed = (kind: JournalRow["kind"]): unknown[] => kept(kind).map(({ value }) => JSON.parse(value));
  return readContents({ namespaces: parsed("namespaces"), entries: parsed("entries"), state: kept("state") }, "$");
}
