import { childController, LakeError, untilAborted } from "../base/index.js";
import {
  checkStorage,
  createLog,
  loadConfig,
  type Lake as OpenLake,
  openLake as open,
  openSql,
  Registration,
  RunningLake,
  syncMirrors,
  waitForMirrors,
} from "../lake/index.js";
import type { AlterOptions, AlterResult, Lake, OpenOptions } from "./api.js";

async function run(lake: OpenLake, names: readonly string[], signal: AbortSignal): Promise<void> {
  await checkStorage(lake);
  const running = new RunningLake(lake, { signal, names });
  const registration = new Registration("lake.run()", running);
  try {
    await registration.open(() => running.start());
    await untilAborted(AbortSignal.any([signal, running.gaveUp]));
    running.gaveUp.throwIfAborted();
  } finally {
    await registration.close();
    await running.close();
  }
}

async function alter(lake: OpenLake, sql: string, { branch, ...options }: AlterOptions): Promise<AlterResult> {
  const [{ formatPlan }, session] = await Promise.all([import("../planner/index.js"), openSql(lake, { branch })]);
  const plan = await session.alter(sql, options);
  const verdicts = plan.steps.flatMap((step) => step.verdicts ?? []);
  return { plan: formatPlan(plan, {}), warnings: verdicts.flatMap(({ warning }) => warning ?? []) };
}

/** Opens the catalog that a `lake.yaml` names. It touches no source until a mirror runs. */
export async function openLake({ config = "lake.yaml", log }: OpenOptions = {}): Promise<Lake> {
  const lake = await open(await loadConfig(config), log ?? createLog({ format: "text", level: "warn" }));
  const closing = childController();
  const underWay = new Set<Promise<unknown>>();
  let closed: Promise<void> | undefined;

  async function call<T>(signal: AbortSignal | undefined, action: (signal: AbortSignal) => Promise<T>): Promise<T> {
    closing.signal.throwIfAborted();
    const controller = childController(closing.signal, signal ?? closing.signal);
    const result = action(controller.signal);
    underWay.add(result);
    try {
      return await result;
    } finally {
      underWay.delete(result);
      controller.abort();
    }
  }

  return {
    run: ({ mirrors = [], signal } = {}) => call(signal, (signal) => run(lake, mirrors, signal)),
    sync: ({ mirrors = [], signal } = {}) => call(signal, (signal) => syncMirrors(lake, mirrors, signal)),
    wait: ({ mirrors = [], signal } = {}) => call(signal, (signal) => waitForMirrors(lake, mirrors, signal)),
    alter: (sql, options = {}) => call(options.signal, (signal) => alter(lake, sql, { ...options, signal })),
    query: (sql, { branch, signal } = {}) =>
      call(signal, async (signal) => (await openSql(lake, { branch })).query(sql, { signal })),
    close() {
      closing.abort(new LakeError("usage", "The lake is closed.", { fix: "Open it again with openLake." }));
      closed ??= Promise.allSettled(underWay).then(() => lake.close());
      return closed;
    },
  };
}
