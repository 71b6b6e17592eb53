import { randomBytes, randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { explain } from "../../src/base/index.js";
import { joinLocation, locationOfPath, openStorage, parseLocation, type Storage } from "../../src/storage/index.js";
import { startMinio, type TestMinio } from "../support/minio.js";

const MIB = 1024 * 1024;
const root = mkdtempSync(join(tmpdir(), "lake-storage-"));
let minio: TestMinio;
let storage: Storage;

beforeAll(async () => {
  minio = await startMinio();
  for (const [name, value] of Object.entries(minio.env)) vi.stubEnv(name, value);
  storage = openStorage({ s3: { endpoint: minio.endpoint } });
});

afterAll(async () => {
  storage.close();
  vi.unstubAllEnvs();
  await minio.stop();
  rmSync(root, { recursive: true });
});

async function listed(folder: string) {
  const files: [string, number][] = [];
  for await (const { url, sizeBytes } of storage.list(folder)) files.push([url.slice(folder.length), sizeBytes]);
  return files.sort();
}

const text = (bytes: Uint8Array) => Buffer.from(bytes).toString();

describe.each([
  ["disk", `file://${root}`, `file:${root}`],
  ["S3", "s3://lake", "s3a://lake"],
])("on %s", (_, base, otherSpelling) => {
  const newFolder = () => `${base}/${randomUUID()}`;

  test("a file reads back whole, by range and by size, and the last write wins", async () => {
    const url = `${newFolder()}/a/b/file`;
    await storage.write(url, Buffer.from("an earlier and longer text"));
    await storage.write(url, Buffer.from("0123456789"));
    expect(text(await storage.read(url.replace(base, otherSpelling)))).toBe("0123456789");
    expect([text(await storage.readRange(url, 7, 3)), text(await storage.readRange(url, 2, 0))]).toEqual(["789", ""]);
    expect(await storage.size(url)).toBe(10);
    for (const offset of [8, 20])
      await expect(storage.readRange(url, offset, 3)).rejects.toMatchObject({ kind: "invalid" });
  });

  test("a missing file is not found, and deleting it is no error", async () => {
    const url = `${newFolder()}/file`;
    await storage.write(url, new Uint8Array(0));
    expect(await storage.read(url)).toHaveLength(0);
    await storage.delete(url);
    await storage.delete(url);
    for (const call of [() => storage.read(url), () => storage.size(url), () => storage.readRange(url, 0, 1)])
      await expect(call()).rejects.toMatchObject({ kind: "not-found", message: expect.stringContaining("/file") });
  });

  test("a listing has the files within a folder at any depth, under their literal names", async () => {
    const folder = newFolder();
    const names = ["/50%20 off+é?#.txt", "/deep/er/日本", "/plain"];
    for (const name of [...names, "-sibling/file"]) await storage.write(folder + name, Buffer.from("abc"));
    expect(await listed(folder)).toEqual(names.map((name) => [name, 3]));
    expect(text(await storage.read(folder + names[0]))).toBe("abc");
    expect(await listed(`${folder}/nothing`)).toEqual([]);
  });

  test.each([16 * MIB, 17 * MIB + 5])(
    "a streamed file of %i bytes appears only when it is closed",
    async (sizeBytes) => {
      const [url, bytes] = [`${newFolder()}/large`, randomBytes(sizeBytes)];
      const sink = await storage.create(url);
      for (let at = 0; at < sizeBytes; at += 3 * MIB) await sink.write(bytes.subarray(at, at + 3 * MIB));
      await expect(storage.size(url)).rejects.toMatchObject({ kind: "not-found" });
      await sink.close();
      await sink.abort();
      expect(bytes.equals(await storage.read(url))).toBe(true);
    },
  );

  test("an aborted file and a check leave nothing", async () => {
    const folder = newFolder();
    const sink = await storage.create(`${folder}/large`);
    await sink.write(new Uint8Array(9 * MIB));
    await sink.abort();
    await storage.checkWritable(folder);
    expect(await listed(folder)).toEqual([]);
  });
});

test("aborting idle uploads spares one that is under way, and ends one that has stopped", async () => {
  const start = async (name: string) => {
    const sink = await storage.create(`s3://lake/${name}`);
    // The last of these is taken only once a part has been stored.
    for (let count = 0; count < 4; count++) await sink.write(new Uint8Array(6 * MIB));
    return sink;
  };
  const live = await start("live");
  await storage.abortIdleUploads("s3://lake", Date.now() - 3_600_000);
  await live.close();
  const stopped = await start("stopped");
  await storage.abortIdleUploads("s3://lake", Date.now() + 3_600_000);
  await expect(stopped.close()).rejects.toThrow("NoSuchUpload");
  expect(await storage.size("s3://lake/live")).toBe(24 * MIB);
});

test("a check names a missing bucket, wrong keys and a file in the way, each with its fix", async () => {
  expect(await storage.checkWritable("s3://absent/x").catch(explain)).toMatch(/bucket absent does not exist\nCreate/);
  writeFileSync(join(root, "file"), "");
  expect(await storage.checkWritable(join(root, "file", "x")).catch(explain)).toMatch(/is a file, not a folder\nMove/);
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", "a-wrong-secret");
  const stranger = openStorage({ s3: { endpoint: minio.endpoint } });
  const message = await stranger.checkWritable("s3://lake/x").catch(explain);
  stranger.close();
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", minio.secretAccessKey);
  expect(message).toMatch(/refuses the credentials.*\nSet AWS_ACCESS_KEY_ID/);
  expect(message).not.toContain("a-wrong-secret");
});

test("locations are taken literally, and one that is not absolute is refused", () => {
  for (const url of ["/a b/%41", "file:/a b/%41", "file:///a b/%41", "file://localhost/a b/%41"])
    expect(parseLocation(url)).toEqual({ kind: "disk", path: "/a b/%41" });
  for (const url of ["a/b", "file://host/a", "gs://bucket/a", "s3:///a", ""])
    expect(() => parseLocation(url)).toThrow("cannot reach");
  expect([locationOfPath("/a b"), locationOfPath("/a#b")]).toEqual(["file:///a b", "/a#b"]);
  expect([joinLocation("s3://b/", "x", "y"), joinLocation("file:///", "x"), joinLocation("/", "x")]).toEqual([
    "s3://b/x/y",
    "file:///x",
    "/x",
  ]);
});
