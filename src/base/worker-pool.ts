import { parentPort, Worker } from "node:worker_threads";
import { type ErrorKind, isLakeError, LakeError, messageOf } from "./error.js";

const IDLE_MS = 15_000;

/** What a task can do besides returning. It should end soon after its signal aborts. */
export interface TaskControl {
  readonly signal: AbortSignal;
  report(amount: number): void;
}

/** Inputs and results cross threads, so they are plain data. */
export type Tasks = Record<string, (input: never, control: TaskControl) => Promise<unknown>>;

type Request = { id: number; task: string; input: unknown } | { id: number; abort: true };
type Failure = { kind: ErrorKind | undefined; message: string; fix: string | undefined; stack: string | undefined };
type Reply = { id: number; result: unknown } | { id: number; progress: number } | { id: number; failure: Failure };

interface Thread {
  readonly worker: Worker;
  readonly calls: Map<number, (reply: Reply) => void>;
  idleTimer?: NodeJS.Timeout;
}

export interface PoolOptions {
  /** A module that calls `serveTasks`. */
  readonly script: URL;
  readonly data: unknown;
  readonly size: number;
  /** Threads that hold caches are kept; others end when idle, which gives their memory back. */
  readonly keepIdle?: boolean;
}

export interface CallOptions {
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: (amount: number) => void;
  /** Calls with the same number go to the same thread. Others go to the least busy one. */
  readonly affinity?: number;
  /** Buffers in the input that move to the thread rather than be copied. The caller can no longer use them. */
  readonly transfer?: readonly ArrayBuffer[];
}

function errorFrom({ kind, message, fix, stack }: Failure): Error {
  return kind ? new LakeError(kind, message, { fix }) : Object.assign(new Error(message), { stack });
}

/** Runs tasks on threads that it starts as they are needed. It does not queue: callers limit their own calls. */
export class WorkerPool<T extends Tasks> {
  private readonly threads: (Thread | undefined)[];
  private nextId = 0;
  private closed = false;

  constructor(private readonly options: PoolOptions) {
    this.threads = Array.from({ length: options.size });
  }

  /** Starts the threads now, so that they load while the caller does something else. */
  warm(): void {
    for (const place of this.threads.keys()) this.rest(this.threadAt(place));
  }

  run<Name extends keyof T & string>(
    task: Name,
    input: Parameters<T[Name]>[0],
    { signal, onProgress, affinity, transfer }: CallOptions = {},
  ): Promise<Awaited<ReturnType<T[Name]>>> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (this.closed) throw new LakeError("unavailable", "Lake is stopping.");
      const loads = this.threads.map((thread) => thread?.calls.size ?? 0.5);
      const thread = this.threadAt(
        affinity === undefined ? loads.indexOf(Math.min(...loads)) : affinity % loads.length,
      );
      const id = this.nextId++;
      const abort = (): void => thread.worker.postMessage({ id, abort: true } satisfies Request);
      thread.worker.postMessage({ id, task, input } satisfies Request, transfer);
      clearTimeout(thread.idleTimer);
      signal?.addEventListener("abort", abort, { once: true });
      thread.calls.set(id, (reply) => {
        if ("progress" in reply) return onProgress?.(reply.progress);
        thread.calls.delete(id);
        signal?.removeEventListener("abort", abort);
        this.rest(thread);
        if ("result" in reply) resolve(reply.result as Awaited<ReturnType<T[Name]>>);
        else reject(signal?.aborted ? signal.reason : errorFrom(reply.failure));
      });
    });
  }

  /** Running tasks are cut short, and their calls reject. */
  async close(): Promise<void> {
    this.closed = true;
    await Promise.all(this.threads.map((thread) => thread?.worker.terminate()));
  }

  private threadAt(place: number): Thread {
    const running = this.threads[place];
    if (running) return running;
    // A thread inherits Node's flags, and with this one of the library's caller it would refuse its script.
    const execArgv = process.execArgv.some((flag) => flag.startsWith("--input-type")) ? [] : undefined;
    const thread: Thread = {
      worker: new Worker(this.options.script, { workerData: this.options.data, execArgv }),
      calls: new Map(),
    };
    let cause = "it was stopped";
    thread.worker
      .on("message", (reply: Reply) => thread.calls.get(reply.id)?.(reply))
      .on("error", (error) => {
        cause = messageOf(error);
      })
      .once("exit", () => {
        this.forget(thread);
        const failure = {
          kind: "unavailable",
          message: `A worker thread ended: ${cause}`,
          fix: undefined,
          stack: undefined,
        } as const;
        for (const [id, answer] of thread.calls) answer({ id, failure });
        clearTimeout(thread.idleTimer);
      });
    this.threads[place] = thread;
    return thread;
  }

  private rest(thread: Thread): void {
    if (thread.calls.size > 0 || this.options.keepIdle) return;
    clearTimeout(thread.idleTimer);
    thread.idleTimer = setTimeout(() => {
      this.forget(thread);
      void thread.worker.terminate();
    }, IDLE_MS).unref();
  }

  private forget(thread: Thread): void {
    if (this.threads.includes(thread)) this.threads[this.threads.indexOf(thread)] = undefined;
  }
}

/** The worker's side of a pool. */
export function serveTasks(tasks: Tasks): void {
  const port = parentPort!;
  const running = new Map<number, AbortController>();
  port.on("message", async (request: Request) => {
    const { id } = request;
    if ("abort" in request) return running.get(id)?.abort();
    const controller = new AbortController();
    running.set(id, controller);
    const report = (progress: number): void => port.postMessage({ id, progress } satisfies Reply);
    try {
      const result = await tasks[request.task]!(request.input as never, { signal: controller.signal, report });
      port.postMessage({ id, result } satisfies Reply);
    } catch (error) {
      const { kind, fix } = isLakeError(error) ? error : { kind: undefined, fix: undefined };
      const stack = error instanceof Error ? error.stack : undefined;
      port.postMessage({ id, failure: { kind, message: messageOf(error), fix, stack } } satisfies Reply);
    } finally {
      running.delete(id);
    }
  });
}
