import { randomUUID } from "node:crypto";
import { LakeError } from "../../base/index.js";
import { sourceName } from "../../postgres/index.js";
import type { MirrorConfig, MirrorContext, Verification } from "../model/api.js";
import type { Answer, MirrorRequest } from "../state/records.js";
import { MirrorState } from "../state/store.js";
import { catchUpHere, nudge, poll, runMirror } from "./run.js";

export async function mirroredTables(config: MirrorConfig, context: MirrorContext): Promise<string[]> {
  const records = await new MirrorState(context.catalog, config.name).tables();
  return records.map(({ name }) => sourceName(name)).sort();
}

async function submit(
  state: MirrorState,
  { catalog }: MirrorContext,
  kind: MirrorRequest["kind"],
  tables: readonly string[],
): Promise<string> {
  const id = randomUUID();
  const records = (await state.tables()).filter(({ name }) => tables.includes(sourceName(name)));
  const request: MirrorRequest = { kind, oids: tables.length > 0 ? records.map(({ oid }) => oid) : undefined };
  await catalog.commit({ author: "mirror", state: [state.change(`request/${id}`, request)] });
  return id;
}

export async function requestResync(
  config: MirrorConfig,
  context: MirrorContext,
  tables: readonly string[],
  signal: AbortSignal,
): Promise<"requested" | "done"> {
  const state = new MirrorState(context.catalog, config.name);
  await submit(state, context, "resync", tables);
  if (await context.catalog.leaseHolder(state.leaseName)) {
    await nudge(config, state, signal);
    return "requested";
  }
  await runMirror(config, context, { signal, until: "caught-up" });
  return signal.aborted ? "requested" : "done";
}

export async function verifyMirror(
  config: MirrorConfig,
  context: MirrorContext,
  tables: readonly string[],
  signal: AbortSignal,
): Promise<Verification[]> {
  const state = new MirrorState(context.catalog, config.name);
  if (!(await state.source())) {
    throw new LakeError("failed", `The mirror ${config.name} has not been started, so there is nothing to verify.`, {
      fix: "Run `lake sync` first.",
    });
  }
  const id = await submit(state, context, "verify", tables);
  try {
    await nudge(config, state, signal);
    const read = (): Promise<Answer | undefined> => state.read(`answer/${id}`);
    await poll(signal, async () => {
      if (!(await read())) await catchUpHere(config, context, signal);
      return (await read()) !== undefined;
    });
    const answer = (await read()) ?? { error: "The verification was interrupted." };
    if ("error" in answer) throw new LakeError("failed", answer.error);
    return answer.verifications;
  } finally {
    // The answer can hold users' keys.
    await context.catalog.commit({
      author: "mirror",
      state: (["request", "answer"] as const).map((kind) => state.change(`${kind}/${id}`, undefined)),
    });
  }
}
