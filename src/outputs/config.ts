import type { Log } from "../base/index.js";
import type { Catalog, StoredTable } from "../catalog/index.js";
import type { StorageConfig } from "../storage/index.js";

export const DEFAULT_RETENTION_MS = 3 * 86_400_000;

interface Followed {
  /** `namespace.table`, with `*` for any characters and a leading `!` to leave tables out. */
  readonly tables: readonly string[];
  /** How long an undelivered change is kept from expiry. */
  readonly retentionMs: number;
}

export const INITIAL_ROWS = ["all", "new_tables", "none"] as const;
export const BATCH_ROWS = { usual: 500, most: 10_000 };

export interface WebhookConfig extends Followed {
  readonly kind: "webhook";
  /** Names the output in logs and in the catalog's state. */
  readonly id: string;
  readonly url: string;
  /** Each signs every request, so that one can replace another with no pause. */
  readonly secrets: readonly string[];
  readonly events: readonly string[];
  readonly initialRows: (typeof INITIAL_ROWS)[number];
  readonly batchRows: number;
  /** The URL came over the network, so it may lead only to the public internet or an allowed host. */
  readonly isGuarded: boolean;
}

export interface SearchConfig extends Followed {
  readonly kind: "search";
  readonly id: string;
  readonly url: string;
  readonly apiKey: string | undefined;
  readonly indexPrefix: string;
}

export type OutputConfig = WebhookConfig | SearchConfig;

/** What is wrong with each mirror, by its name. A healthy one has the empty list. */
export type Troubles = ReadonlyMap<string, readonly string[]>;

/** The IDs of a table's fields whose values must not leave the lake, though its snapshots may hold them. */
export type Withheld = (table: StoredTable) => Promise<readonly number[]>;

export interface OutputsContext {
  readonly catalog: Catalog;
  /** Plain data, because the worker thread opens the storage itself. */
  readonly storage: StorageConfig;
  /** The `memory` setting. */
  readonly memoryBytes: number;
  readonly log: Log;
  /** Those of lake.yaml. Subscriptions come from the catalog. */
  readonly configured: readonly OutputConfig[];
  /** Hosts that subscriptions may name although they are private, or speak plain HTTP. */
  readonly allowedHosts: readonly string[];
  /** As of the config that is in force at the call. */
  withheld(): Withheld;
}
