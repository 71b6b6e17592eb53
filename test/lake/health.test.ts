import { mkdirSync, writeFileSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../src/base/index.js";
import { lakeStatus, loadConfig, openLake, Registration, reloadProcesses, ServedLake } from "../../src/lake/index.js";
import { recordOutcome, WHOLE_LAKE } from "../../src/maintenance/health.js";
import { temporaryFolder } from "../support/tables.js";

vi.mock("node:fs/promises", async (original) => {
  const real = await original<typeof import("node:fs/promises")>();
  return { ...real, statfs: vi.fn(real.statfs) };
});

const MIRROR = "mirrors:\n  app: {source: 'postgres://me:hunter2@127.0.0.1:1/shop', commit_interval: 60s}\n";

async function opened(file: string, text: string, env = {}) {
  writeFileSync(file, text);
  const lake = await openLake(await loadConfig(file, env), silentLog);
  onTestFinished(() => lake.close());
  const causes = async (part: string) =>
    (await lakeStatus(lake)).problems.flatMap((problem) => (problem.part === part ? [problem.cause] : []));
  return { lake, causes };
}

async function served(text: string, env = {}) {
  const folder = temporaryFolder();
  const file = join(folder, "lake.yaml");
  const { lake, causes } = await opened(file, text, env);
  const registration = new Registration("lake serve", new ServedLake(lake));
  await registration.open(async () => undefined);
  onTestFinished(() => registration.close());
  return { folder, file, lake, causes, reload: () => reloadProcesses(lake, AbortSignal.timeout(30_000)) };
}

test("comments, spelling and another shell's variables are no difference, and the catalog learns no secret", async () => {
  const token = `server: {tokens: [{token: "\${TOKEN}", role: read}]}\n`;
  const { file, lake } = await served(token + MIRROR, { TOKEN: "first-token" });
  const text = `# A comment.\nmirrors:\n  app:\n    commit_interval: 1m\n    source: postgres://me:other@127.0.0.1:1/shop\n${token}`;
  expect(await (await opened(file, text, { TOKEN: "second-token" })).causes("config")).toEqual([]);
  expect(JSON.stringify(await lake.catalog.listState(""))).not.toMatch(/hunter2|first-token/);
});

test("a changed or broken file is a problem of each mirror, and a key that needs a restart stays one", async () => {
  const { file, lake, causes, reload } = await served(MIRROR);
  writeFileSync(file, "mirrors: [hunter2");
  expect(await causes("config")).toEqual([expect.stringMatching(/lake.yaml is not valid YAML\. `lake serve`/)]);
  writeFileSync(file, `${MIRROR}keep_snapshots: 1h\nformat_version: 3\n`);
  expect((await lakeStatus(lake)).mirrors[0]!.problems[0]!.cause).toMatch(/in keep_snapshots, format_version\.$/);
  await expect(reload()).rejects.toThrow(/lake.yaml:4: The change to format_version needs a restart/);
  expect(await causes("config")).toEqual([expect.stringMatching(/in format_version\. .*needs a restart/)]);
  writeFileSync(file, MIRROR);
  await reload();
  expect(await causes("config")).toEqual([]);
});

test("another file for the same catalog may differ in all but what a mirror does", async () => {
  const { folder } = await served(MIRROR);
  const other = join(folder, "other.yaml");
  const elsewhere = `server: {port: 1}\n${MIRROR.replace(":1/", ":2/")}  more: {source: 'postgres://127.0.0.1:1/b'}`;
  expect(await (await opened(other, elsewhere)).causes("config")).toEqual([]);
  const { lake, causes } = await opened(other, MIRROR.replace("}", ", tables: [public.a]}"));
  expect(await causes("config")).toEqual([expect.stringContaining("in mirrors.app.tables.")]);
  await expect(reloadProcesses(lake, AbortSignal.timeout(30_000))).rejects.toThrow("other.yaml differs");
});

test.each(["warehouse", "cache", "catalog"])("a full disk under the %s is unhealthy", async (part) => {
  const folder = temporaryFolder();
  mkdirSync(join(folder, "full"));
  const { lake } = await opened(join(folder, "lake.yaml"), `${part}: ./full${part === "catalog" ? "/lake.db" : ""}`);
  expect(await lakeStatus(lake)).toMatchObject({ healthy: true, problems: [] });
  const roomy = await statfs(folder);
  onTestFinished(() => void vi.mocked(statfs).mockReset());
  vi.mocked(statfs).mockImplementation(async (path) =>
    String(path).endsWith("full") ? { ...roomy, bavail: 3 } : roomy,
  );
  expect(await lakeStatus(lake)).toMatchObject({
    healthy: false,
    problems: [{ part, cause: expect.stringMatching(/is full/) }],
  });
});

test("maintenance that fails is a problem until it has worked", async () => {
  const { lake, causes } = await opened(join(temporaryFolder(), "lake.yaml"), "");
  await recordOutcome(lake.catalog, WHOLE_LAKE, { error: new Error("No luck.") });
  expect(await causes("maintenance")).toEqual([expect.stringMatching(/failed for .*: No luck/)]);
  await recordOutcome(lake.catalog, WHOLE_LAKE, { notes: [] });
  expect((await lakeStatus(lake)).healthy).toBe(true);
});
