import { isLakeError, sleep } from "../base/index.js";
import type { Commit } from "./model/commit.js";
import type { Leases } from "./store/leases.js";

/** While maintenance holds this lease, mirrors' commits wait a moment. Without it, a busy one would win every race. */
export const TURN_LEASE = "maintenance/turn";

const LONGEST_TURN_MS = 3000;
const TURN_POLL_MS = 15;
const LONGEST_RETRY_MS = 60_000;

/** Held from when the holder of a mirror's lease loses a race until it has committed. Maintenance waits meanwhile. */
export function retryLeaseName(mirrorLease: string): string {
  return `retry/${mirrorLease}`;
}

/** Keeps mirrors and maintenance from starving each other. It decides only who goes first, never what is right. */
export class RightOfWay {
  private readonly releases = new Map<string, () => Promise<void>>();

  constructor(private readonly leases: Leases) {}

  async pass<T>({ author, tables, lease }: Commit, attempt: () => Promise<T>): Promise<T> {
    if (author !== "mirror" || !tables?.length) return attempt();
    const deadlineMs = Date.now() + LONGEST_TURN_MS;
    while (Date.now() < deadlineMs && (await this.leases.holder(TURN_LEASE))) await sleep(TURN_POLL_MS);
    if (!lease) return attempt();
    const name = retryLeaseName(lease.name);
    const result = await attempt().catch(async (error: unknown) => {
      if (isLakeError(error, "conflict") && !lease.signal.aborted) await this.claim(name).catch(() => undefined);
      throw error;
    });
    await this.releases.get(name)?.();
    return result;
  }

  private async claim(name: string): Promise<void> {
    const claim = await this.leases.acquire(name);
    if (!claim) return;
    const release = (): Promise<void> => {
      clearTimeout(timer);
      this.releases.delete(name);
      return claim.release();
    };
    const timer = setTimeout(release, LONGEST_RETRY_MS).unref();
    this.releases.set(name, release);
  }
}
