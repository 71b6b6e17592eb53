import { isLakeError, LakeError, retry } from "../base/index.js";

/** Removes files. Its failure is ignored: a file that stays is an orphan, which maintenance removes. */
type Discard = () => Promise<unknown>;

export interface TransactOptions {
  readonly attempts: number;
  /** The failures that another attempt may get past. By default, that another writer came first. */
  readonly retries?: ((error: unknown) => boolean) | undefined;
  /** For files that one attempt hands on to the next. It runs at the end, unless they may have been committed. */
  readonly discard?: Discard | undefined;
  /** What to call the table, should every attempt lose its race. */
  readonly subject?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface Attempt {
  /** From 0. */
  readonly number: number;
  /** For files that only this attempt uses. It runs when the attempt ends, unless they may have been committed. */
  onAbort(discard: Discard): void;
  /** Runs the step that commits. */
  commit<T>(step: () => Promise<T>): Promise<T>;
}

/**
 * Runs an action that reads what is stored, writes files and commits, and starts it over when another writer came first.
 * An action may also return without committing.
 *
 * Once a commit has succeeded or its outcome is unknown, a table may point at its files. From then on nothing is
 * discarded, and nothing is tried again.
 */
export async function transact<T>(options: TransactOptions, action: (attempt: Attempt) => Promise<T>): Promise<T> {
  const { attempts, retries = (error) => isLakeError(error, "conflict"), subject, signal } = options;
  let mayBeCommitted = false;
  const commit: Attempt["commit"] = async (step) => {
    try {
      const result = await step();
      mayBeCommitted = true;
      return result;
    } catch (error) {
      mayBeCommitted ||= isLakeError(error, "unknown-outcome");
      throw error;
    }
  };
  const cleanUp = async (discards: readonly (Discard | undefined)[]): Promise<void> => {
    if (!mayBeCommitted) for (const discard of discards) await discard?.().catch(() => undefined);
  };
  const when = (error: unknown): boolean => !mayBeCommitted && retries(error);
  try {
    return await retry({ attempts, when, firstDelayMs: 4, longestDelayMs: 500, signal }, (number) => {
      const discards: Discard[] = [];
      const onAbort = (discard: Discard): void => void discards.push(discard);
      return action({ number, onAbort, commit }).finally(() => cleanUp(discards));
    });
  } catch (cause) {
    if (subject === undefined || signal?.aborted || !isLakeError(cause, "conflict") || !when(cause)) throw cause;
    throw new LakeError("conflict", `${subject} kept changing through ${attempts} attempts. ${cause.message}`, {
      fix: cause.fix ?? "Try again when its other writers are less busy.",
      cause,
    });
  } finally {
    await cleanUp([options.discard]);
  }
}
