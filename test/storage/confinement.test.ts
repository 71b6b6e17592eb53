import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { openStorage, type Storage } from "../../src/storage/index.js";

function home() {
  const folder = mkdtempSync(join(tmpdir(), "lake-confined-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const name of ["real", "outside"]) mkdirSync(join(folder, name));
  writeFileSync(join(folder, "outside/x"), "secret");
  symlinkSync(join(folder, "real"), join(folder, "in"));
  symlinkSync(join(folder, "outside"), join(folder, "in/link"));
  symlinkSync(join(folder, "outside/x"), join(folder, "in/file-link"));
  return { folder, storage: openStorage({ folders: [`file://${folder}/in`, "s3://bucket/in"] }) };
}

/** What becomes of each use of a file, and of its folder. */
async function outcomes(storage: Storage, url: string) {
  const uses = [
    () => storage.write(url, Uint8Array.of(1)),
    () => storage.read(url),
    () => storage.readRange(url, 0, 1),
    () => storage.size(url),
    async () => (await storage.create(url)).abort(),
    () => storage.delete(url),
    () => storage.list(dirname(url))[Symbol.asyncIterator]().next(),
    () => storage.abortIdleUploads(dirname(url), 0),
    () => storage.checkWritable(dirname(url)),
  ];
  const seen = new Set<string>();
  for (const use of uses)
    seen.add(
      await use().then(
        () => "done",
        ({ kind }) => kind,
      ),
    );
  return [...seen];
}

test.each([
  ["in/t/x", "done"],
  ["outside/x", "refused"],
  ["in-2/x", "refused"],
  ["in/../outside/x", "refused"],
  ["in/t\\..\\..\\outside/x", "refused"],
  ["in/link/x", "refused"],
])("in a confined storage, every use of %s is %s", async (path, outcome) => {
  const { folder, storage } = home();
  expect(await outcomes(storage, `${folder}/${path}`)).toEqual([outcome]);
});

test("it takes every spelling of a file inside, and partition values that look like paths", async () => {
  const { folder, storage } = home();
  const path = `${folder}/in/t/c=a%2F..%2Fb/x`;
  await storage.write(path, Uint8Array.of(7));
  for (const url of [`file:${path}`, `file://${path}`, path.replace("/t/", "//t/./")])
    expect([...(await storage.read(url))]).toEqual([7]);
});

test("it deletes a link to a file outside, and does not read through it", async () => {
  const { folder, storage } = home();
  await expect(storage.read(`${folder}/in/file-link`)).rejects.toThrow(/symbolic link/);
  await storage.delete(`${folder}/in/file-link`);
  expect([existsSync(`${folder}/in/file-link`), existsSync(`${folder}/outside/x`)]).toEqual([false, true]);
});

test("it tells buckets and prefixes apart", () => {
  const { storage } = home();
  storage.checkReach("s3a://bucket/in/t/x");
  for (const url of [
    "s3://other/in/x",
    "s3://bucket/in2/x",
    "s3://bucket//in/x",
    "s3://bucket/in/../x",
    "/bucket/in/x",
  ])
    expect(() => storage.checkReach(url), url).toThrow(/not inside the warehouse/);
});

test("it passes every path below its folder that has no .. part, and no other", () => {
  const { folder, storage } = home();
  const parts = fc.array(fc.constantFrom("in", "outside", "..", ".", "", "...", "x"), { maxLength: 6 });
  const isJudgedRight = (some: string[]) => {
    const path = [folder, "in", ...some].join("/");
    if (resolve(path).startsWith(`${folder}/in/`) && !some.includes("..")) storage.checkReach(path);
    else expect(() => storage.checkReach(path)).toThrow(/not inside the warehouse/);
  };
  fc.assert(fc.property(parts, isJudgedRight), { seed: 1, numRuns: 500 });
});
