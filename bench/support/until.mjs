import { sleep } from "./plumbing.mjs";

const LONGEST_WAIT_MS = 30 * 60_000;

/** Asks until the answer is truthy. */
export async function until(what, isDone, pollMs = 20) {
  for (const startMs = performance.now(); !(await isDone()); await sleep(pollMs))
    if (performance.now() - startMs > LONGEST_WAIT_MS) throw new Error(`Gave up waiting for ${what}.`);
}
