import { availableParallelism } from "node:os";
import { lend, WorkerPool } from "../../../base/index.js";
import type { LoadContext } from "../options.js";
import type { Block } from "./blocks.js";
import { type TextTasks, textTasks } from "./tasks.js";

const WORKER = new URL("../../../../dist/feeds/files/text/worker.js", import.meta.url);
/** Below this, reading a file takes less time than starting a thread. */
const SMALL_BYTES = 6 * 1024 * 1024;
const THREAD_MEMORY_BYTES = 256 * 1024 * 1024;
const MAX_THREADS = 16;

export interface Threads {
  /** Each keeps its own writer between calls. */
  readonly lanes: readonly TextTasks[];
  close(): Promise<void>;
}

/** The last block may be small, and then shares its memory with other buffers. */
function movable({ bytes, place }: Block): ArrayBuffer[] {
  return place === "inner" ? [bytes.buffer as ArrayBuffer] : [];
}

export function startThreads({ io, storage, memoryBytes }: LoadContext, contentBytes: number): Threads {
  if (contentBytes < SMALL_BYTES) return { lanes: [textTasks(io.storage)], close: async () => undefined };
  const size = Math.max(
    1,
    Math.min(MAX_THREADS, availableParallelism(), Math.floor(lend("loadThreads", memoryBytes) / THREAD_MEMORY_BYTES)),
  );
  const pool = new WorkerPool<TextTasks>({ script: WORKER, data: storage, size, keepIdle: true });
  pool.warm();
  const lane = (affinity: number): TextTasks => ({
    profile: (input) => pool.run("profile", input, { affinity, transfer: movable(input.block) }),
    begin: (input) => pool.run("begin", input, { affinity }),
    write: (input) => pool.run("write", input, { affinity, transfer: movable(input.block) }),
    end: (input) => pool.run("end", input, { affinity }),
  });
  return { lanes: Array.from({ length: size }, (_, at) => lane(at)), close: () => pool.close() };
}
