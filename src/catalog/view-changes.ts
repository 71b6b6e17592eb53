import { applyViewUpdates, LAST_ADDED, parseViewMetadata, stringifyJson, type ViewUpdate } from "../format/index.js";
import { readMetadataJson } from "./metadata-files.js";
import type { Commit, ViewChange, ViewDefinition } from "./model/commit.js";
import { nextFileLocation } from "./model/file-names.js";
import { checkName } from "./model/names.js";
import type { Parts } from "./parts.js";
import { guardNamespace } from "./rules/guards.js";
import type { Entry } from "./store/entries.js";

/** A view that a commit creates, replaces or drops. */
export interface PlannedView {
  readonly before: Entry | undefined;
  readonly after: { readonly entry: Entry; readonly json: Uint8Array; readonly folder: string } | undefined;
}

/** Makes the definition a view's current version. */
export function definitionUpdates({ properties = {}, schema, version }: ViewDefinition): ViewUpdate[] {
  return [
    { action: "set-properties", updates: properties },
    { action: "add-schema", schema: { ...schema, "schema-id": 0 } },
    { action: "add-view-version", "view-version": { ...version, "schema-id": LAST_ADDED } },
    { action: "set-current-view-version", "view-version-id": LAST_ADDED },
  ];
}

async function planView({ entries, files, locations }: Parts, { name, definition }: ViewChange): Promise<PlannedView> {
  const holder = await entries.find(name);
  const before = holder?.kind === "view" ? holder : undefined;
  if (!definition) return { before, after: undefined };
  checkName(name);
  const oldLocation = before?.metadataLocation;
  const old = oldLocation
    ? parseViewMetadata((await readMetadataJson(files.storage, oldLocation)).toString(), oldLocation)
    : undefined;
  const uuid = before?.uuid ?? crypto.randomUUID();
  const identity: ViewUpdate[] = [
    { action: "assign-uuid", uuid },
    { action: "set-location", location: locations.forNew(name, uuid) },
  ];
  const metadata = applyViewUpdates(old, [...(old ? [] : identity), ...definitionUpdates(definition)], Date.now());
  const entry: Entry = { kind: "view", name, uuid, metadataLocation: nextFileLocation(metadata.location, oldLocation) };
  const json = Buffer.from(stringifyJson(metadata));
  return { before, after: { entry, json, folder: locations.folder(metadata.location, true) } };
}

export function planViews(parts: Parts, { views = [], namespaces = [], author }: Commit): Promise<PlannedView[]> {
  for (const { namespace } of [...namespaces, ...views.map(({ name }) => name)]) guardNamespace(namespace, author);
  return Promise.all(views.map((change) => planView(parts, change)));
}
