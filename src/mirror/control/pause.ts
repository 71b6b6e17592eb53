import { sleep } from "../../base/index.js";
import type { MirrorConfig, MirrorContext } from "../model/api.js";
import { MirrorState } from "../state/store.js";

const POLL_MS = 100;

/** Resolves once no commit of the mirror is under way, and none will be until it is resumed. */
export async function pauseMirror(
  { name }: Pick<MirrorConfig, "name">,
  { catalog }: MirrorContext,
  signal: AbortSignal,
): Promise<void> {
  const state = new MirrorState(catalog, name);
  const id = Date.now();
  await catalog.commit({ author: "mirror", state: [state.change("paused", { sinceMs: id })] });
  const isStill = async (): Promise<boolean> =>
    (await state.read("health"))?.pausedSinceMs === id || !(await catalog.leaseHolder(state.leaseName));
  while (!signal.aborted && (await state.read("paused"))?.sinceMs === id && !(await isStill()))
    await sleep(POLL_MS, signal);
}

export async function resumeMirror({ name }: Pick<MirrorConfig, "name">, { catalog }: MirrorContext): Promise<void> {
  await catalog.commit({ author: "mirror", state: [new MirrorState(catalog, name).change("paused", undefined)] });
}
