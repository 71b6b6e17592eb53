import { createHash } from "node:crypto";
import { isLakeError, LakeError } from "../../base/index.js";
import { readMetadataFile } from "../../catalog/index.js";
import { avroCodec, decodeManifest, decodeManifestList, puffinHeader } from "../../format/index.js";
import { avroDecompressor, verifyParquet } from "../../parquet/index.js";
import { decoding } from "../../reader/index.js";
import type { Storage } from "../../storage/index.js";
import { isMetadataFile } from "../table-files.js";

const PIECE_BYTES = 8 * 1024 * 1024;

export interface Digest {
  readonly sizeBytes: number;
  readonly sha256: string;
}

function sizeIfAny(storage: Storage, url: string): Promise<number | undefined> {
  return storage
    .size(url)
    .catch((error: unknown) => (isLakeError(error, "not-found") ? undefined : Promise.reject(error)));
}

async function checksumOf(
  storage: Storage,
  url: string,
  sizeBytes: number,
  onPiece?: (piece: Uint8Array) => Promise<void>,
): Promise<string> {
  const hash = createHash("sha256");
  for (let offset = 0; offset < sizeBytes; offset += PIECE_BYTES) {
    const piece = await storage.readRange(url, offset, Math.min(PIECE_BYTES, sizeBytes - offset));
    hash.update(piece);
    await onPiece?.(piece);
  }
  return hash.digest("hex");
}

/** False for a missing file too. */
export async function hasDigest(storage: Storage, url: string, { sizeBytes, sha256 }: Digest): Promise<boolean> {
  return (await sizeIfAny(storage, url)) === sizeBytes && (await checksumOf(storage, url, sizeBytes)) === sha256;
}

/** False, with nothing written, unless the bytes that were read are the right ones. */
export async function copyIfIntact(storage: Storage, from: string, to: string, digest: Digest): Promise<boolean> {
  if ((await sizeIfAny(storage, from)) !== digest.sizeBytes) return false;
  const sink = await storage.create(to);
  try {
    const isIntact =
      (await checksumOf(storage, from, digest.sizeBytes, (piece) => sink.write(piece))) === digest.sha256;
    if (isIntact) await sink.close();
    return isIntact;
  } finally {
    await sink.abort();
  }
}

async function verifyAvro(storage: Storage, url: string): Promise<void> {
  const bytes = await storage.read(url);
  await decoding(url, async () => {
    const decompress = await avroDecompressor(avroCodec(bytes));
    if (Buffer.from(bytes).includes('"manifest_path"')) decodeManifestList(bytes, 0n, decompress);
    else decodeManifest(bytes, { addedSnapshotId: 0n, sequenceNumber: 0 }, decompress);
  });
}

/** Throws "invalid" if the file's own format shows that it is damaged. */
async function verify(storage: Storage, url: string, sizeBytes: number): Promise<void> {
  const read = (offset: number, length: number): Promise<Uint8Array> => storage.readRange(url, offset, length);
  const magic = puffinHeader();
  if (sizeBytes < magic.length) throw new LakeError("invalid", `${url} is cut short`);
  if (isMetadataFile(url)) await readMetadataFile(storage, url);
  else if (url.endsWith(".parquet")) await verifyParquet({ name: url, sizeBytes, read });
  else if (/\/metadata\/[^/]+\.avro$|\/(snap-[^/]+|[^/]+-m\d+)\.avro$/.test(url)) await verifyAvro(storage, url);
  else if (url.endsWith(".puffin") && Buffer.compare(await read(sizeBytes - magic.length, magic.length), magic) !== 0)
    throw new LakeError("invalid", `${url} is cut short`);
}

/**
 * For a file whose checksum is not known yet: the digest of the first of its copies that looks intact. A longer one comes
 * before a shorter, since not every format shows that a file was cut short.
 */
export async function digestOfIntact(storage: Storage, copies: readonly string[]): Promise<Digest | undefined> {
  const sized = await Promise.all(
    copies.map(async (url) => ({ url, sizeBytes: (await sizeIfAny(storage, url)) ?? 0 })),
  );
  for (const { url, sizeBytes } of sized.sort((a, b) => b.sizeBytes - a.sizeBytes)) {
    try {
      await verify(storage, url, sizeBytes);
      return { sizeBytes, sha256: await checksumOf(storage, url, sizeBytes) };
    } catch (error) {
      if (!isLakeError(error, "invalid", "not-found")) throw error;
    }
  }
  return undefined;
}
