import { randomUUID } from "node:crypto";
import { confine } from "./confinement.js";
import { DiskStorage } from "./disk.js";
import { joinLocation, parseLocation } from "./location.js";
import type { Backend, Storage, StorageConfig } from "./storage.js";

async function openS3(config: StorageConfig): Promise<Backend> {
  // The SDK's notice about future Node versions is not for Lake's users to act on.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const { S3Storage } = await import("./s3.js");
  return new S3Storage(config.s3 ?? {});
}

/** Does no I/O, and loads the AWS SDK only when the first S3 location comes up. */
export function openStorage(config: StorageConfig = {}): Storage {
  const disk = new DiskStorage();
  let s3: Promise<Backend> | undefined;
  const backend = async (url: string): Promise<Backend> => {
    if (parseLocation(url).kind === "disk") return disk;
    s3 ??= openS3(config);
    return s3;
  };
  const storage: Storage = {
    checkReach: (url) => void parseLocation(url),
    read: async (url) => (await backend(url)).read(url),
    readRange: async (url, offset, lengthBytes) => (await backend(url)).readRange(url, offset, lengthBytes),
    create: async (url) => (await backend(url)).create(url),
    size: async (url) => (await backend(url)).size(url),
    delete: async (url) => (await backend(url)).delete(url),
    abortIdleUploads: async (folder, idleSinceMs) => (await backend(folder)).abortIdleUploads(folder, idleSinceMs),
    async write(url, bytes) {
      const sink = await storage.create(url);
      try {
        await sink.write(bytes);
        await sink.close();
      } catch (error) {
        await sink.abort();
        throw error;
      }
    },
    async *list(folder) {
      yield* (await backend(folder)).list(folder);
    },
    async checkWritable(folder) {
      const probe = joinLocation(folder, `.lake-check-${randomUUID()}`);
      await storage.write(probe, Uint8Array.of(1));
      await storage.read(probe).finally(() => storage.delete(probe));
    },
    close() {
      disk.close();
      s3?.then((opened) => opened.close()).catch(() => undefined);
      s3 = undefined;
    },
  };
  return config.folders ? confine(storage, config.folders) : storage;
}
