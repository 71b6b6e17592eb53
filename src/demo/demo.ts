import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { childController, isLakeError, type Log, untilAborted } from "../base/index.js";
import { type Lake, loadConfig, mirrorsOf, openLake, openSql, runMirrors, serveLake } from "../lake/index.js";
import type { RunningServer } from "../rest-api/index.js";
import { nextSteps } from "./next-steps.js";
import { Shop } from "./shop.js";
import { tellStory } from "./story.js";
import { startThrowawayPostgres } from "./throwaway-postgres.js";

export interface DemoOptions {
  readonly say: (text: string) => void;
  readonly log: Log;
  readonly signal: AbortSignal;
  /** Whether the shop and the lake go on after the story, until the signal. */
  readonly stay: boolean;
}

/** On the usual port if it is free, so that the docs' examples work as they stand. */
function serve(lake: Lake): Promise<RunningServer> {
  return serveLake(lake).catch((error: unknown) => (isLakeError(error) ? serveLake(lake, 0) : Promise.reject(error)));
}

async function play({ say, log, signal, stay }: DemoOptions, cleanUps: (() => unknown)[]): Promise<void> {
  say("Starting a throwaway Postgres with a shop in it…");
  const postgres = await startThrowawayPostgres();
  cleanUps.push(() => postgres.stop());
  const shop = await Shop.open(postgres.url());
  cleanUps.push(() => shop.close());
  signal.throwIfAborted();

  const folder = mkdtempSync(join(tmpdir(), "lake-demo-"));
  cleanUps.push(() => rmSync(folder, { recursive: true, force: true }));
  const configFile = join(folder, "lake.yaml");
  const settings = [`source: ${postgres.url()}`, "commit_interval: 1s", "tables:", "- public.*"];
  writeFileSync(configFile, `mirrors:\n  shop:\n${settings.map((line) => `    ${line}\n`).join("")}`);
  const lake = await openLake(await loadConfig(configFile), log);
  cleanUps.push(() => lake.close());
  const server = await serve(lake);
  cleanUps.push(() => server.close());

  // The first failure of the shop or the mirror ends the story.
  const ending = new AbortController();
  const running = AbortSignal.any([signal, ending.signal]);
  const inBackground = (task: Promise<unknown>): Promise<unknown> =>
    task.catch((error: unknown) => ending.abort(error));
  const startMirrors = async (): Promise<() => Promise<unknown>> => {
    const stopping = childController(running);
    const mirrors = mirrorsOf({ ...lake, config: await loadConfig(configFile) });
    const ended = inBackground(runMirrors(mirrors, { signal: stopping.signal, until: "stopped" }));
    return () => {
      stopping.abort();
      return ended;
    };
  };
  let stopMirrors = await startMirrors();
  const trading = inBackground(shop.trade(running));
  cleanUps.push(() => {
    ending.abort();
    return Promise.all([trading, stopMirrors()]);
  });
  const configure = async (entry: string): Promise<void> => {
    appendFileSync(configFile, `    - ${entry}\n`);
    await stopMirrors();
    stopMirrors = await startMirrors();
  };

  try {
    const [mirror, session] = [mirrorsOf(lake)[0]!, await openSql(lake, {})];
    await tellStory({ shop, lake, mirror, session, configure, say, signal: running });
    say(nextSteps({ catalogUrl: server.url, sourceUrl: postgres.url(), configFile, stay }));
    if (stay) await untilAborted(running);
  } finally {
    ending.signal.throwIfAborted();
  }
}

/** Leaves no process or file behind. It rejects if the lake ever disagrees with Postgres. */
export async function runDemo(options: DemoOptions): Promise<void> {
  const cleanUps: (() => unknown)[] = [];
  try {
    await play(options, cleanUps);
  } catch (error) {
    if (!options.signal.aborted) throw error;
  } finally {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  }
}
