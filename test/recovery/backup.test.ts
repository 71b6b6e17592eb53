import { readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { describe, expect, test } from "vitest";
import { Subscriptions } from "../../src/outputs/index.js";
import { failure } from "../support/catalog.js";
import { commandsOn, cutShort, flipByte } from "./commands.js";

const SUM = "SELECT sum(id) FROM t";

async function backedUp() {
  const lake = commandsOn();
  await lake.sql("CREATE TABLE t AS SELECT range AS id FROM range(100)");
  await lake.backUp();
  /** A file of the warehouse, and its copy in the backup. */
  const pair = (pattern: RegExp) => {
    const original = lake.files("warehouse", pattern).at(-1)!;
    return { original, copy: lake.files("saved", /./).find((file) => basename(file) === basename(original))! };
  };
  /** As release 0.1 wrote it, with the sizes that the copies have now. */
  const withoutChecksums = () => {
    const file = lake.path("saved", "lake-backup.json");
    const { sha256: _, owner: __, files, ...index } = JSON.parse(readFileSync(file, "utf8"));
    const sized = files.map(({ url }: { url: string }) => ({
      url,
      sizeBytes: statSync(pair(new RegExp(basename(url))).copy).size,
    }));
    writeFileSync(file, JSON.stringify({ ...index, format: 1, files: sized }));
  };
  return { ...lake, pair, withoutChecksums };
}

describe.each([
  ["cut short", cutShort],
  ["changed", flipByte],
])("a file that is %s", (_, damage) => {
  test.each([/parquet$/, /snap-.*avro$/, /metadata.json$/])("is repaired on either side: %s", async (pattern) => {
    const lake = await backedUp();
    const { original, copy } = lake.pair(pattern);
    const intact = readFileSync(original);
    damage(copy);
    await expect(lake.check()).rejects.toMatchObject(failure("failed", new RegExp(basename(copy))));
    expect((await lake.backUp()).repaired).toEqual([`file://${original}`]);
    await lake.check();

    damage(original);
    await lake.backUp();
    expect(readFileSync(copy)).toEqual(intact);
    expect((await lake.restoreFiles()).filesCopied).toBe(1);
    damage(original);
    lake.loseCatalog();
    expect((await lake.restore()).filesCopied).toBe(1);
    expect(readFileSync(original)).toEqual(intact);
  });

  test.each([true, false])("never replaces an intact one, with checksums or without: %s", async (hasChecksums) => {
    for (const side of ["copy", "original"] as const) {
      const lake = await backedUp();
      const pair = lake.pair(/parquet$/);
      const intact = readFileSync(pair.original);
      damage(pair[side]);
      if (!hasChecksums) lake.withoutChecksums();
      lake.loseCatalog();
      await lake.restore();
      expect(readFileSync(pair.original)).toEqual(intact);
      await lake.backUp();
      expect(readFileSync(pair.copy)).toEqual(intact);
    }
  });

  test("before its first backup leaves the earlier backup as it was", async () => {
    const lake = await backedUp();
    const old = lake.files("warehouse", /parquet$/);
    await lake.sql("INSERT INTO t SELECT range FROM range(1000)");
    damage(lake.files("warehouse", /parquet$/).find((file) => !old.includes(file))!);
    await expect(lake.backUp()).rejects.toMatchObject(failure("failed", /parquet is damaged/));
    lake.loseCatalog();
    await lake.restore();
    expect(await lake.sql(SUM)).toEqual(["4950"]);
  });
});

test("a restore that lacks a file changes nothing, and shuts nobody out", async () => {
  const lake = await backedUp();
  for (const file of Object.values(lake.pair(/parquet$/))) flipByte(file);
  lake.cli.config.catalog = "other.db";
  await expect(lake.restore({ takeOver: true })).rejects.toMatchObject(failure("failed", /1 missing or damaged file/));
  lake.cli.config.catalog = "lake.db";
  await lake.sql("CREATE TABLE u (id INT)");
});

test("a backup is tested without a catalog", async () => {
  const lake = await backedUp();
  lake.loseCatalog();
  expect(await lake.cli.call("restore", "saved", "--check")).toMatch(/intact: 1 table/);
  expect(lake.files(".", /lake.db/)).toEqual([]);
});

test("a damaged index is refused, and the next backup writes it again", async () => {
  const lake = await backedUp();
  const file = lake.path("saved", "lake-backup.json");
  writeFileSync(file, readFileSync(file, "utf8").replace('"name":"t"', '"name":"u"'));
  await expect(lake.check()).rejects.toMatchObject(failure("invalid", /checksum is wrong/));
  expect((await lake.backUp()).filesCopied).toBe(0);
  expect((await lake.check()).tableCount).toBe(1);
});

test("subscriptions are in the backup only encrypted, and never in the warehouse", async () => {
  const lake = await backedUp();
  const subscriptions = () => lake.using(({ catalog }) => new Subscriptions(catalog).list());
  await lake.using(({ catalog }) => new Subscriptions(catalog).create({ url: "https://example.com/hush-hush" }, []));
  const before = await subscriptions();
  await lake.using(({ catalog }) => catalog.checkpoint());
  await lake.backUp();
  for (const text of ["hush-hush", before[0]!.secrets[0]!])
    expect(lake.files(".", /saved|warehouse/).filter((file) => readFileSync(file).includes(text))).toEqual([]);
  expect(statSync(lake.path("lake.key")).mode & 0o77).toBe(0);

  lake.loseCatalog();
  renameSync(lake.path("lake.key"), lake.path("kept.key"));
  await expect(lake.restore()).rejects.toMatchObject(failure("refused", /encrypted/));
  writeFileSync(lake.path("lake.key"), "another".repeat(8));
  await expect(lake.check()).rejects.toMatchObject(failure("refused", /another key/));
  await lake.restore({ subscriptions: false });
  expect(await lake.using(({ catalog }) => catalog.listState(""))).toEqual([]);

  lake.loseCatalog();
  rmSync(lake.path("warehouse"), { recursive: true });
  renameSync(lake.path("kept.key"), lake.path("lake.key"));
  await lake.restore();
  expect(await subscriptions()).toEqual(before);
});
