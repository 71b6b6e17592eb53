import { chmodSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { TestLake, until } from "../support/lake.js";

function startDemo() {
  const scratch = mkdtempSync(join(tmpdir(), "lake-scratch-"));
  chmodSync(scratch, 0o755);
  const lake = new TestLake({ env: { TMPDIR: scratch } });
  onTestFinished(() => lake.dispose().then(() => rmSync(scratch, { recursive: true, force: true })));
  const leftovers = () => readdirSync(scratch).filter((name) => /^lake-(demo|postgres)/.test(name));
  return { ...lake.spawn("demo"), leftovers };
}

test("without a terminal, the demo shows equal totals at each step of a live migration, and ends by itself", async () => {
  const { ended, leftovers } = startDemo();
  const { code, stdout, stderr } = await ended;
  expect([code, stderr]).toEqual([0, ""]);
  expect(stdout.match(/Postgres: +(\d+ orders, total [\d.]+)\n +orders_v1: \1\n/g)).toHaveLength(4);
  expect(stdout.match(/(ADD amount_cents bigint|DROP amt);\n.*Data files replaced: 0 of [1-9]/g)).toHaveLength(2);
  expect(stdout).toMatch(/never failed.*DuckDB.*PyIceberg.*Spark.*lake init/s);
  expect(leftovers()).toEqual([]);
});

test("Ctrl-C in the middle of the demo leaves nothing behind", async () => {
  const { child, ended, leftovers } = startDemo();
  await until("the lake's folder", () => leftovers().length === 2);
  child.kill("SIGINT");
  expect(await ended).toMatchObject({ code: 0, stderr: "" });
  expect(leftovers()).toEqual([]);
});
