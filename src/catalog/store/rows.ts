/** The catalog's database, as docs/stored-formats.md describes it. A namespace is its levels as a JSON array. */
export interface Rows {
  migrations: { version: number };
  namespaces: { path: string; parent: string; properties: string };
  entries: EntryRow;
  folders: { folder: string; uuid: string };
  state: { key: string; value: string };
  leases: LeaseRow;
  requests: { key: string; fingerprint: string; reply: string | null; since_ms: number };
  head: HeadRow;
  unsaved: { kind: "namespaces" | "entries" | "state"; key: string; value: string | null; revision: number };
}

/** The one row that says who the catalog is, and how far its journal in the warehouse has got. */
export interface HeadRow {
  token: string;
  since_ms: number;
  /** A copy of the warehouse's file, as JSON, for when that is gone or `warehouse` has changed. */
  owner: string | null;
  /** Counts the transactions that had something for the journal. The next three are revisions too. */
  revision: number;
  /** The last that must be in the journal before another file is written. */
  due: number;
  saved: number;
  checkpointed: number;
  /** Of the journal's files since the checkpoint. */
  file_count: number;
}

export type EntryKind = "table" | "view";

export interface EntryRow {
  uuid: string;
  kind: EntryKind;
  namespace: string;
  name: string;
  metadata_location: string;
  registered_ms: number;
}

export interface LeaseRow {
  name: string;
  token: string;
  host: string;
  pid: number;
  /** Equal for two processes only if each can see the other by its pid. */
  pid_space: string;
  since_ms: number;
  expires_ms: number;
}
