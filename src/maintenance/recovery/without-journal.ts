import { mapConcurrently } from "../../base/index.js";
import {
  type CatalogContents,
  type CatalogEntry,
  displayName,
  JsonFile,
  NAMES_FILE,
  readContents,
  readMetadataFile,
  type StateRow,
  SYSTEM_NAMESPACE,
  type TableName,
} from "../../catalog/index.js";
import { shape } from "../../format/index.js";
import { READS_AT_ONCE } from "../../reader/index.js";
import { joinLocation } from "../../storage/index.js";
import { nameOf } from "../table-files.js";
import type { RecoveryContext } from "./context.js";
import { type Folder, latestOf, type Version } from "./warehouse-scan.js";

const SYSTEM_TABLE = /^lake\.(rejects|schema_changes|commits)$/;

/** The names and some state, as the maintenance of release 0.1 last saw them. It points at no metadata file. */
interface Names extends CatalogContents {
  readonly atMs: number;
}

const NAMES = new JsonFile<Names>(1, (value, path) => ({
  ...shape.object({ atMs: shape.natural })(value, path),
  ...readContents(value, path),
}));

export function readNamesFile({ catalog, storage }: RecoveryContext): Promise<Names | undefined> {
  return NAMES.read(storage, joinLocation(catalog.warehouse, NAMES_FILE));
}

export async function stateInTables(context: RecoveryContext, entries: readonly CatalogEntry[]): Promise<StateRow[]> {
  const rows = await mapConcurrently(entries, READS_AT_ONCE, async ({ metadataLocation }) => {
    const metadata = await readMetadataFile(context.storage, metadataLocation);
    return "table-uuid" in metadata ? context.stateInTable(metadata) : [];
  });
  return rows.flat();
}

/** From a folder such as `public.orders-6f4e8a2b7c10`, which has the name at creation, reduced to ASCII. */
function guessedName({ location, uuid }: Version): TableName {
  const spelled = nameOf(location).replace(`-${uuid.slice(-12)}`, "");
  const system = SYSTEM_TABLE.exec(spelled)?.[1];
  if (system) return { namespace: [SYSTEM_NAMESPACE], name: system };
  const parts = spelled.split(".").filter(Boolean);
  return { namespace: parts.length > 1 ? parts.slice(0, -1) : ["public"], name: parts.at(-1) ?? uuid };
}

/** What the journal would say, as far as the folders tell. `guessed` has the UUIDs of those named after their folder. */
export function guessContents(
  folders: readonly Folder[],
  names: Names | undefined,
): CatalogContents & { readonly guessed: ReadonlySet<string> } {
  const known = new Map(names?.entries.map((entry) => [entry.uuid, entry]));
  // Of two folders of one table, or two tables of one name, the later one counts.
  const latest = folders.flatMap(({ versions }) => latestOf(versions) ?? []).sort((a, b) => b.atMs - a.atMs);
  const entries = new Map<string, CatalogEntry>();
  const taken = new Set<string>();
  for (const version of latest) {
    const { kind, uuid, url, location, atMs } = version;
    const saved = known.get(uuid);
    const isDropped = !saved && atMs < (names?.atMs ?? 0);
    if (entries.has(uuid) || isDropped) continue;
    const wanted = saved?.name ?? guessedName(version);
    const name = taken.has(displayName(wanted)) ? { ...wanted, name: `${wanted.name}_${uuid.slice(-12)}` } : wanted;
    taken.add(displayName(name));
    const folders = [...(saved?.folders ?? []), location];
    entries.set(uuid, { kind, name, uuid, metadataLocation: url, folders, registeredMs: atMs });
  }
  const guessed = [...entries.values()].filter(({ uuid, name }) => known.get(uuid)?.name !== name);
  const gone = [...known.values()].filter(({ uuid }) => !entries.has(uuid));
  return {
    namespaces: names?.namespaces ?? [],
    entries: [
      ...entries.values(),
      ...gone.map((entry) => ({ ...entry, metadataLocation: `${entry.folders[0]}metadata/*.metadata.json` })),
    ],
    state: names?.state ?? [],
    guessed: new Set(guessed.map(({ uuid }) => uuid)),
  };
}
