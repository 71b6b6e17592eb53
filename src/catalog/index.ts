import type { Catalog, CatalogOptions } from "./catalog.js";

export * from "./catalog.js";
export * from "./commit.js";
export * from "./compatibility.js";
export * from "./contents.js";
export { DELETIONS, deletionsKey } from "./deletions.js";
export { writePaths } from "./locations.js";
export { PROJECTIONS_FOLDER } from "./lookup.js";
export { DamagedError, fileNumber, needsJournal, readMetadataFile } from "./metadata-files.js";
export * from "./model.js";
export * from "./name-resolution.js";
export {
  callOn,
  displayName,
  MissingError,
  type Namespace,
  SYSTEM_NAMESPACE,
  sqlName,
  type TableName,
} from "./names.js";
export { NAMES_FILE, readJournal } from "./recovery/journal-files.js";
export { JsonFile } from "./recovery/json-file.js";
export { retryLeaseName, TURN_LEASE } from "./right-of-way.js";
export { findBranch, refNames, snapshotsBetween } from "./rules/branches.js";
export { isBlank } from "./rules/hiding.js";
export { projectTable, suffixOf } from "./rules/projection.js";
export {
  keptFields,
  latestVersion,
  masterSchema,
  rowKey,
  successorsOf,
} from "./rules/versions.js";
export {
  changeJson,
  columnJson,
  describeChange,
  movedItems,
  type SchemaChange,
  type Successor,
  schemaChanges,
} from "./schema-changes.js";
export * from "./state-kind.js";
export { NotOwnerError, type Owner, readOwner } from "./store/place.js";
export { type Attempt, transact } from "./transact.js";
export { writeOptionsOf } from "./write-options.js";

/** The database layer is loaded only here: worker threads use the rest of this folder, and start twice as fast without it. */
export async function openCatalog(options: CatalogOptions): Promise<Catalog> {
  return (await import("./open.js")).openCatalog(options);
}
