export interface S3Config {
  readonly endpoint?: string | undefined;
  readonly region?: string | undefined;
  readonly pathStyle?: boolean | undefined;
}

/** Plain data, so that a worker thread can open a storage of its own. Credentials come from the AWS SDK's usual places. */
export interface StorageConfig {
  readonly s3?: S3Config | undefined;
  /** The storage refuses every location outside these. By default it reaches all. */
  readonly folders?: readonly string[] | undefined;
}

export interface StoredFile {
  /** Starts with the listed folder, spelled as the caller spelled it. */
  readonly url: string;
  readonly sizeBytes: number;
  readonly modifiedMs: number;
}

/** A file being written. Await each call before the next, and leave written bytes unchanged until `close`. */
export interface FileSink {
  write(bytes: Uint8Array): Promise<void>;
  /** The file appears whole and durable, or not at all. */
  close(): Promise<void>;
  /** Never fails, and does nothing after a `close` that succeeded. */
  abort(): Promise<void>;
}

/**
 * Files by absolute location: `file:///…`, `file:/…`, a bare path, `s3://…` or `s3a://…`.
 *
 * A missing file is a `not-found` error, and a fault that may pass is `unavailable`.
 */
export interface Storage {
  /** Throws what a read would if the file is out of bounds. For callers that open it by other means. */
  checkReach(url: string): void;
  read(url: string): Promise<Uint8Array>;
  /** Exactly `lengthBytes` bytes, or an error. */
  readRange(url: string, offset: number, lengthBytes: number): Promise<Uint8Array>;
  /** Replaces any file there. The new one is whole and durable once this resolves. */
  write(url: string, bytes: Uint8Array): Promise<void>;
  /** Like `write`, piece by piece and in bounded memory. */
  create(url: string): Promise<FileSink>;
  size(url: string): Promise<number>;
  /** Every file in a folder, at any depth and in no set order. A missing folder is empty. */
  list(folder: string): AsyncIterable<StoredFile>;
  /** Succeeds also when the file is not there. */
  delete(url: string): Promise<void>;
  /**
   * Aborts the multipart uploads into a folder that have got no part since then. No listing shows them, but S3 bills
   * them.
   */
  abortIdleUploads(folder: string, idleSinceMs: number): Promise<void>;
  /** Writes, reads and deletes a small file in the folder. */
  checkWritable(folder: string): Promise<void>;
  close(): void;
}

/** What each back end provides. */
export type Backend = Omit<Storage, "write" | "checkWritable" | "checkReach">;
