import { LakeError, sleep } from "../../base/index.js";
import { displayName, type StoredTable, SYSTEM_NAMESPACE } from "../../catalog/index.js";
import { ancestry, MAIN_BRANCH, type Snapshot } from "../../format/index.js";
import type { StoredFile } from "../../storage/index.js";
import { SCHEMA_CHANGES } from "../../system-tables/index.js";
import { hasOwnFolder, removeSpentFolders } from "../../table-files/index.js";
import { isMarksFile } from "../clean-up.js";
import { deleteUnused } from "../deletion.js";
import { changeOf, commitChange, type Job, loadTable, openEdit, withJob } from "../job.js";
import { expiryChange } from "../retention.js";
import { type Deleted, isLakes, listTable, nameOf, snapshotFiles, unusedAmong } from "../table-files.js";
import { blankDefaults, forgettingCommit, namesOf } from "./defaults.js";
import { eraseFromFiles, sealErasure } from "./erasure.js";
import {
  checkPurgeable,
  droppingCommit,
  type PurgeContext,
  type PurgeRequest,
  purgedColumns,
  rejectsBeside,
} from "./purge-plan.js";
import { deleteRejects } from "./rejects.js";

const MAX_SEARCHES = 8;
const OUTPUT_PATIENCE_MS = 10_000;
const OUTPUT_POLL_MS = 100;
/** An engine that has written no file for this long is taken to have ended. */
const ENGINE_QUIET_MS = 600_000;

export interface Purged extends Deleted {
  readonly filesRewritten: number;
  /** Files that may hold erased values, and could not be deleted. `why` follows "3 files". */
  readonly left: readonly { readonly why: string; readonly urls: readonly string[] }[];
}

/** A row that is updated after it was found lies elsewhere by the commit, and takes another search. */
async function deleteMatches(context: PurgeContext, job: Job, condition: string): Promise<void> {
  for (let search = 0; search < MAX_SEARCHES; search++) {
    const matches = await context.locate(await loadTable(job), condition);
    let hasMissed = false;
    await commitChange(job, async (table) => {
      const edit = await openEdit(job, table);
      const files = new Map(edit.files().map((live) => [live.file.path, live]));
      hasMissed = false;
      for (const [path, positions] of matches) {
        const live = files.get(path);
        hasMissed ||= !live || Array.from(positions).some((position) => live.deleted?.has(position));
        edit.deleteAt(path, positions);
      }
      return changeOf(table, edit, { operation: "delete" });
    });
    if (!hasMissed) return;
  }
  throw new LakeError("conflict", `The matching rows of ${displayName(job.target.name)} keep changing.`, {
    fix: "Delete them where they are written, and purge again.",
  });
}

/** Outputs that are running then pass the deletes on, where otherwise they would report a gap. */
async function letOutputsCatchUp(job: Job, sealed: Snapshot): Promise<void> {
  for (const deadlineMs = Date.now() + OUTPUT_PATIENCE_MS; Date.now() < deadlineMs; await sleep(OUTPUT_POLL_MS)) {
    const table = await loadTable(job);
    const older = ancestry(table.metadata, sealed["parent-snapshot-id"]);
    const inUse = await job.neighbours.snapshotsInUse(table);
    if (!older.some((snapshot) => inUse.includes(snapshot["snapshot-id"]))) return;
  }
}

/** Leaves main from the sealed snapshot on. Gives the files that the table read until then. */
async function dropHistory(job: Job, sealed: Snapshot): Promise<Set<string>> {
  await letOutputsCatchUp(job, sealed);
  const known = await snapshotFiles(job.io, (await loadTable(job)).metadata);
  await commitChange(job, async (table) => {
    const { metadata } = table;
    const main = ancestry(metadata, metadata["current-snapshot-id"]).map((snapshot) => snapshot["snapshot-id"]);
    const kept = new Set(main.slice(0, main.indexOf(sealed["snapshot-id"]) + 1));
    if (kept.size === 0)
      throw new LakeError("conflict", `${displayName(table.name)} was rolled back meanwhile.`, { fix: "Purge again." });
    return expiryChange(table, {
      addedTags: new Map(),
      droppedRefs: Object.keys(metadata.refs).filter((name) => name !== MAIN_BRANCH),
      snapshotIds: metadata.snapshots.map((snapshot) => snapshot["snapshot-id"]).filter((id) => !kept.has(id)),
    });
  });
  return known;
}

/**
 * Files that no snapshot ever named can hold erased rows too, but some may be waiting for their commit. The seal comes
 * after the listing, and makes Lake's own writers start over. This finds the ones for which that is not enough.
 */
function mayAwaitCommit(table: StoredTable, strays: readonly StoredFile[], isMirrorBusy: boolean): Purged["left"] {
  const foreign = strays.filter(({ url }) => !isLakes(url));
  // A mirror adds to Lake's own tables whatever their latest snapshot is.
  const own = isMirrorBusy && table.name.namespace[0] === SYSTEM_NAMESPACE ? strays : [];
  const isEngineBusy = foreign.some(({ modifiedMs }) => Date.now() - modifiedMs < ENGINE_QUIET_MS);
  return [
    {
      why: "that another engine may be about to commit; purge again in 10 minutes",
      files: isEngineBusy ? foreign : [],
    },
    {
      why: "that a mirror may be about to commit; purge again once it has caught up",
      files: own.filter(({ url }) => url.startsWith(`${table.metadata.location}/data/`)),
    },
  ].map(({ why, files }) => ({ why, urls: files.map(({ url }) => url) }));
}

async function erase(context: PurgeContext, job: Job, blanked: ReadonlySet<number>): Promise<Purged> {
  const { io, neighbours } = job;
  const startMs = Date.now();
  const rewritten = await eraseFromFiles(job, blanked);
  const before = await loadTable(job);
  // A batch that began on the old files may yet write their values, to files that would miss the listing.
  await context.settle(before);
  const listed = (await listTable(io.storage, before)).filter((file) => !isMarksFile(file));
  const known = await dropHistory(job, await sealErasure(job, startMs));
  const isMirrorBusy = !(await context.settle(before)) || (await neighbours.claimOn(before)) !== undefined;
  await checkPurgeable(job, before);
  const table = await loadTable(job);

  const knownNames = new Set([...known].map(nameOf));
  const isKnown = ({ url }: StoredFile): boolean => knownNames.has(nameOf(url));
  const ours = listed.filter((file) => hasOwnFolder(table) || isLakes(file.url) || isKnown(file));
  const unused = await unusedAmong(io, table, ours);
  const strays = unused.filter((file) => !isKnown(file));
  const imported = unused.map(({ url }) => url).filter(await neighbours.imported(io));
  const left = [
    ...mayAwaitCommit(table, strays, isMirrorBusy),
    { why: "that another table has imported; rewrite or drop that table, and purge again", urls: imported },
  ];
  const spared = new Set(left.flatMap(({ urls }) => urls));
  const due = unused.filter(({ url }) => !spared.has(url));
  const deleted = await deleteUnused(job, table, due);
  await removeSpentFolders(
    table.metadata.location,
    due.map(({ url }) => url),
  );

  const isInFolder = (url: string): boolean =>
    /\/(data|metadata)\//.test(url) && url.includes(`/${nameOf(table.metadata.location)}/`);
  const used = await snapshotFiles(io, table.metadata);
  const outside = [...known].filter((url) => !used.has(url) && !isInFolder(url));
  await io.removeKeyIndex(table.metadata.location);
  await neighbours.clearCache(table, Number.POSITIVE_INFINITY);
  await context.clearSpools(table);
  return {
    ...deleted,
    filesRewritten: rewritten.reduce((sum, { filesRead }) => sum + filesRead, 0),
    left: [...left, { why: "outside the table's folder, which Lake does not delete", urls: outside }].filter(
      ({ urls }) => urls.length > 0,
    ),
  };
}

/**
 * Erases the table's deleted rows, and the rows and columns asked for, from every file. Mirrors go on meanwhile. After a
 * failure, the table is right, and the same request finishes the work.
 */
export function purgeTable(context: PurgeContext, request: PurgeRequest): Promise<Purged> {
  return withJob(context, request.table, async (leased) => {
    const job = { ...leased, copiesImports: true };
    await checkPurgeable(job, await loadTable(job));
    if (request.where !== undefined) await deleteMatches(context, job, request.where);
    const table = await loadTable(job);
    const columns = purgedColumns(table, request.columns);
    const dropping = droppingCommit(table, columns);
    if (dropping) await job.catalog.commit(dropping);
    const forgetting = forgettingCommit(table, columns);
    if (forgetting) await job.catalog.commit(forgetting);
    const done = [await erase(context, job, new Set(columns.map(({ fieldId }) => fieldId)))];

    const eraseFrom = async (log: StoredTable | undefined, remove: (job: Job) => Promise<void>): Promise<void> => {
      if (!log?.metadata.snapshots.length) return;
      const purged = await withJob(context, log, (its) => remove(its).then(() => erase(context, its, new Set())));
      done.push(purged);
    };
    const isOwn = await context.ownsRejects(table);
    await eraseFrom(await rejectsBeside(context, table), (its) => deleteRejects(its, isOwn));
    if (columns.length > 0 && table.name.namespace[0] !== SYSTEM_NAMESPACE) {
      const names = namesOf(table, columns);
      await eraseFrom(await job.catalog.findTable(SCHEMA_CHANGES.name), (its) => blankDefaults(its, isOwn, names));
    }
    const total = (key: Exclude<keyof Purged, "left">): number => done.reduce((sum, each) => sum + each[key], 0);
    return {
      filesRewritten: total("filesRewritten"),
      filesDeleted: total("filesDeleted"),
      bytesDeleted: total("bytesDeleted"),
      left: done.flatMap(({ left }) => left),
    };
  });
}
