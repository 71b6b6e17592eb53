import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import {
  AbortMultipartUploadCommand,
  CompleteMultipartUploadCommand,
  HeadObjectCommand,
  ListMultipartUploadsCommand,
  ListPartsCommand,
  type S3Client,
} from "@aws-sdk/client-s3";
import { Upload } from "@aws-sdk/lib-storage";
import { isLakeError } from "../base/index.js";
import type { FileSink } from "./storage.js";

/** With S3's 10,000 parts, a file can reach 78 GB. */
const PART_BYTES = 8 * 1024 * 1024;
const PARTS_IN_FLIGHT = 2;
const WRITE_ID = "lake-write";

export interface S3Object {
  readonly Bucket: string;
  readonly Key: string;
}

/** A client that retries, and whose errors are `LakeError`s. */
export type Sender = Pick<S3Client, "config" | "send">;

/** Sends a small file in one request, and a large one in parts while the caller makes the next. */
export function openUpload(sender: Sender, target: S3Object): FileSink {
  const id = randomUUID();
  const recover = async (command: object, error: unknown): Promise<object> => {
    // The failure that led to the abort is the one to report.
    if (command instanceof AbortMultipartUploadCommand) return {};
    // When only the answer was lost, the second try finds the upload gone and the file there.
    if (command instanceof CompleteMultipartUploadCommand) {
      const head = await sender.send(new HeadObjectCommand(target)).catch(() => undefined);
      if (head?.Metadata?.[WRITE_ID] === id) return {};
    }
    throw error;
  };
  const send = (command: HeadObjectCommand): Promise<object> =>
    sender.send(command).catch((error: unknown) => recover(command, error));
  const Body = new PassThrough().on("error", () => undefined);
  const done = new Upload({
    client: { config: sender.config, send } as S3Client,
    params: { ...target, Body, Metadata: { [WRITE_ID]: id } },
    partSize: PART_BYTES,
    queueSize: PARTS_IN_FLIGHT,
  }).done();
  // A failure surfaces in a later `write`, or in `close`.
  const settled = done.catch(() => undefined);
  return {
    async write(bytes) {
      const taken = new Promise((resolve) => Body.write(bytes, (error) => resolve(error ? done : undefined)));
      await Promise.race([taken, done]);
    },
    async close() {
      Body.end();
      await done;
    },
    async abort() {
      Body.destroy();
      await settled;
    },
  };
}

async function hasPartSince(
  sender: Sender,
  upload: S3Object & { UploadId: string },
  sinceMs: number,
): Promise<boolean> {
  for (let PartNumberMarker: string | undefined; ; ) {
    const page = await sender.send(new ListPartsCommand({ ...upload, PartNumberMarker }));
    if (page.Parts?.some(({ LastModified }) => Number(LastModified ?? sinceMs) >= sinceMs)) return true;
    if (!page.IsTruncated) return false;
    PartNumberMarker = page.NextPartNumberMarker;
  }
}

export async function abortIdleUploads(sender: Sender, folder: S3Object, idleSinceMs: number): Promise<void> {
  const { Bucket, Key: Prefix } = folder;
  for (let marker = {}; ; ) {
    const page = await sender.send(new ListMultipartUploadsCommand({ Bucket, Prefix, ...marker }));
    for (const { Key = "", UploadId = "", Initiated } of page.Uploads ?? []) {
      const upload = { Bucket, Key, UploadId };
      try {
        if (Number(Initiated) < idleSinceMs && !(await hasPartSince(sender, upload, idleSinceMs)))
          await sender.send(new AbortMultipartUploadCommand(upload));
      } catch (error) {
        // It has ended since it was listed.
        if (!isLakeError(error, "not-found")) throw error;
      }
    }
    if (!page.IsTruncated) return;
    marker = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
  }
}
