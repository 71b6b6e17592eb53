import type { Log } from "../base/index.js";
import type { FormatVersion } from "../format/index.js";
import type { TableLookup } from "./lookup.js";
import type { MetadataFiles } from "./metadata-files.js";
import type { Policy } from "./model/compatibility.js";
import type { Locations } from "./model/locations.js";
import type { JournaledDatabase } from "./recovery/journal.js";
import type { Entries } from "./store/entries.js";
import type { Leases } from "./store/leases.js";

/** What an open catalog is made of. */
export interface Parts {
  readonly database: JournaledDatabase;
  readonly entries: Entries;
  readonly leases: Leases;
  readonly files: MetadataFiles;
  readonly lookup: TableLookup;
  readonly locations: Locations;
  readonly defaults: Policy;
  readonly formatVersion: FormatVersion;
  readonly log: Log;
}
