import { count, LakeError, mapConcurrently } from "../../base/index.js";
import { joinLocation } from "../../storage/index.js";
import {
  type BackedUpFile,
  type BackupIndex,
  COPIES_AT_ONCE,
  copyOf,
  decryptSecrets,
  INDEX,
  INDEX_FILE,
  rightDigest,
  type Transfer,
  transferOf,
  visitNeededFiles,
} from "./backup-folder.js";
import type { BackupContext, BackupPlace } from "./context.js";
import { copyIfIntact, type Digest, hasDigest } from "./file-integrity.js";

const FILES_NAMED = 10;

export interface RestoreOptions {
  readonly takeOver: boolean;
  /** False leaves out the state that is encrypted, and so needs no key. */
  readonly subscriptions: boolean;
}

/** A file that the warehouse lacks or has damaged. Without a digest, the backup is no better off. */
interface Repair {
  readonly url: string;
  readonly digest: Digest | undefined;
}

async function readIndex({ storage, folder }: BackupPlace): Promise<BackupIndex> {
  const index = await INDEX.read(storage, joinLocation(folder, INDEX_FILE));
  if (index) return index;
  throw new LakeError("usage", `${folder} holds no backup: there is no ${INDEX_FILE} in it.`, {
    fix: "Name the folder that `lake backup` wrote to. Without a backup, `lake rebuild` reads the warehouse.",
  });
}

function checkWarehouse({ catalog }: BackupContext, { warehouse }: BackupIndex): void {
  if (warehouse === catalog.warehouse) return;
  throw new LakeError("refused", `The backup is of the warehouse ${warehouse}, not ${catalog.warehouse}.`, {
    fix: "Iceberg's files name each other by their whole path. Set `warehouse` in lake.yaml to the one of the backup.",
  });
}

function refuseIfLost({ folder }: BackupPlace, urls: readonly string[], fix: string): void {
  if (urls.length === 0) return;
  const named = urls.slice(0, FILES_NAMED).map((url) => `\n  ${copyOf(folder, url)}`);
  const message = `The backup has ${count(urls.length, "missing or damaged file")}:${named.join("")}`;
  throw new LakeError("failed", message, { fix });
}

async function neededRepair(context: BackupContext, file: BackedUpFile): Promise<Repair | undefined> {
  const { catalog, storage, folder } = context;
  const [{ url }, copy] = [file, copyOf(folder, file.url)];
  catalog.checkLocation(url);
  const digest = await rightDigest(storage, file, [url, copy]);
  if (digest && (await hasDigest(storage, url, digest))) return undefined;
  return { url, digest: digest && (await hasDigest(storage, copy, digest)) ? digest : undefined };
}

async function putBack(context: BackupContext, { url, digest }: Repair): Promise<void> {
  const isDone = digest && (await copyIfIntact(context.storage, copyOf(context.folder, url), url, digest));
  refuseIfLost(context, isDone ? [] : [url], "The warehouse has no intact one either. Try another backup.");
}

/** Reads all of a backup as a restore would, and needs neither the catalog nor the warehouse. */
export async function checkBackup(context: BackupPlace, options: RestoreOptions): Promise<Transfer> {
  const { storage, folder } = context;
  const index = await readIndex(context);
  const lost = await mapConcurrently(index.files, COPIES_AT_ONCE, async (file) => {
    const copy = copyOf(folder, file.url);
    const digest = await rightDigest(storage, file, [copy]);
    return digest?.sizeBytes === file.sizeBytes && (await hasDigest(storage, copy, digest)) ? [] : [file.url];
  });
  refuseIfLost(context, lost.flat(), "The next `lake backup` to this folder repairs it from the warehouse.");
  if (options.subscriptions) await decryptSecrets(context, index);
  return transferOf(index, []);
}

/** Puts back the missing and damaged files that the catalog's tables still need, and leaves the catalog as it is. */
export async function restoreFiles(context: BackupContext): Promise<Transfer> {
  const { catalog, storage } = context;
  const index = await readIndex(context);
  checkWarehouse(context, index);
  await catalog.checkOwner();
  const held = new Map(index.files.map((file) => [file.url, file]));
  const repairs: Repair[] = [];
  await visitNeededFiles(storage, (await catalog.exportContents()).entries, async (url) => {
    const file = held.get(url);
    const repair = file && (await neededRepair(context, file));
    if (!repair) return url;
    repairs.push(repair);
    return repair.digest && putBack(context, repair).then(() => url);
  });
  const lost = repairs.flatMap(({ url, digest }) => (digest ? [] : url));
  refuseIfLost(context, lost, "The warehouse has no intact ones either. Try another backup.");
  return transferOf(
    index,
    repairs.flatMap(({ digest }) => digest ?? []),
  );
}

/** Changes nothing until it knows that it has every file. It can be run again after a failure. */
export async function restore(context: BackupContext, options: RestoreOptions): Promise<Transfer> {
  const { catalog } = context;
  const index = await readIndex(context);
  checkWarehouse(context, index);
  await catalog.checkRecoverable({ takeOver: options.takeOver, ownerInBackup: index.owner });
  const secret = options.subscriptions ? await decryptSecrets(context, index) : [];
  const found = await mapConcurrently(index.files, COPIES_AT_ONCE, (file) => neededRepair(context, file));
  const repairs = found.flatMap((repair) => repair ?? []);
  const lost = repairs.flatMap(({ url, digest }) => (digest ? [] : url));
  refuseIfLost(context, lost, "The warehouse has no intact ones either. Nothing was changed. Restore another backup.");
  await catalog.recover(async () => {
    await mapConcurrently(repairs, COPIES_AT_ONCE, (repair) => putBack(context, repair));
    return { ...index, state: context.recoveredState([...index.state, ...secret]) };
  });
  return transferOf(
    index,
    repairs.flatMap(({ digest }) => digest ?? []),
  );
}
