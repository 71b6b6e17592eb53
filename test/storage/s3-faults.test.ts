import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { openStorage } from "../../src/storage/index.js";

type Answer = (response: ServerResponse, request: IncomingMessage) => void;

const failure =
  (status: number, code: string): Answer =>
  (response) =>
    response.writeHead(status).end(`<Error><Code>${code}</Code></Error>`);

const xml =
  (inner: string): Answer =>
  (response) =>
    response.end(`<Result>${inner}</Result>`);
const started = xml("<UploadId>1</UploadId>");
const stored: Answer = (response) => response.writeHead(200, { etag: '"tag"' }).end();
const MIB = 1024 * 1024;

/** A real store cannot be made to fail on cue. This one gives the answers in turn, and then repeats the last. */
async function scriptedStore(...answers: Answer[]) {
  const requests: string[] = [];
  const details: IncomingMessage[] = [];
  const server = createServer((request, response) => {
    const answer = answers[Math.min(requests.length, answers.length - 1)]!;
    requests.push(request.method!);
    details.push(request);
    request.resume().on("end", () => answer(response, request));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  vi.stubEnv("AWS_ACCESS_KEY_ID", "test");
  vi.stubEnv("AWS_SECRET_ACCESS_KEY", "test");
  const storage = openStorage({ s3: { endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}` } });
  onTestFinished(() => {
    storage.close();
    server.close();
    vi.unstubAllEnvs();
  });
  return { storage, requests, details };
}

test("a read outlasts a 503, a dropped connection and a body that breaks off", async () => {
  const { storage } = await scriptedStore(
    failure(503, "SlowDown"),
    (response) => response.destroy(),
    (response) => response.writeHead(200, { "content-length": 5 }).write("wh", () => response.destroy()),
    (response) => response.end("whole"),
  );
  expect(Buffer.from(await storage.read("s3://bucket/file")).toString()).toBe("whole");
});

test("a store that keeps failing is unavailable after a few tries", async () => {
  const { storage, requests } = await scriptedStore(failure(500, "InternalError"));
  await expect(storage.write("s3://bucket/file", Buffer.from("x"))).rejects.toMatchObject({ kind: "unavailable" });
  expect(requests).toHaveLength(6);
});

test("a lack of permission is not tried again, and names the rights", async () => {
  const { storage, requests } = await scriptedStore(failure(403, "AccessDenied"));
  await expect(storage.checkWritable("s3://bucket")).rejects.toMatchObject({
    kind: "failed",
    fix: expect.stringContaining("s3:PutObject"),
  });
  expect(requests).toEqual(["PUT"]);
});

test("an upload whose part is refused is cancelled, never completed", async () => {
  const { storage, requests } = await scriptedStore(started, failure(403, "AccessDenied"));
  await expect(storage.write("s3://bucket/file", new Uint8Array(9 * 1024 * 1024))).rejects.toThrow("access denied");
  expect(requests).toEqual(["POST", "PUT", "PUT", "DELETE"]);
});

test("every body has the checksum that Object Lock asks for", async () => {
  const { storage, details } = await scriptedStore(stored, started, stored, stored, xml(""));
  await storage.write("s3://bucket/small", new Uint8Array(1));
  await storage.write("s3://bucket/large", new Uint8Array(9 * MIB));
  const sums = details.filter(({ method }) => method === "PUT").map(({ headers }) => headers["content-md5"]);
  const expected = [1, MIB, 8 * MIB].map((size) => createHash("md5").update(new Uint8Array(size)).digest("base64"));
  expect(sums.sort()).toEqual(expected.sort());
});

test.each([
  ["its own", true],
  ["an earlier one of the same size", false],
])("an upload whose last answer is lost finds a file that is %s", async (_, isOwn) => {
  const head: Answer = (response) => {
    const id = isOwn ? details[0].headers["x-amz-meta-lake-write"] : "other";
    response.writeHead(200, { "x-amz-meta-lake-write": id, "content-length": 9 * MIB }).end();
  };
  const gone = failure(404, "NoSuchUpload");
  const { storage, details } = await scriptedStore(started, stored, stored, (response, request) =>
    (request.method === "HEAD" ? head : gone)(response, request),
  );
  const writing = storage.write("s3://bucket/file", new Uint8Array(9 * MIB));
  expect(await writing.catch(({ kind }) => kind)).toBe(isOwn ? undefined : "unavailable");
});

test("only the uploads that have been idle are aborted, on every page", async () => {
  const upload = (id: string, year: number) =>
    `<Upload><Key>lake/${id}</Key><UploadId>${id}</UploadId><Initiated>${year}-01-01T00:00:00Z</Initiated></Upload>`;
  const part = (year: number) => `<Part><LastModified>${year}-01-01T00:00:00Z</LastModified></Part>`;
  const more = "<IsTruncated>true</IsTruncated>";
  const { storage, details } = await scriptedStore(
    xml(`${upload("new", 2021)}${upload("slow", 2019)}${upload("ended", 2019)}${more}<NextKeyMarker>k</NextKeyMarker>`),
    xml(`${part(2019)}${more}<NextPartNumberMarker>1</NextPartNumberMarker>`),
    xml(part(2021)),
    failure(404, "NoSuchUpload"),
    xml(upload("killed", 2019)),
    xml(part(2019)),
    (response) => response.writeHead(204).end(),
  );
  await storage.abortIdleUploads("s3://bucket/lake", Date.parse("2020-01-01"));
  expect(details.map(({ method, url }) => `${method} ${url?.replace(/&x-id=\w+/, "")}`)).toEqual([
    "GET /bucket/?prefix=lake%2F&uploads=",
    "GET /bucket/lake/slow?uploadId=slow",
    "GET /bucket/lake/slow?part-number-marker=1&uploadId=slow",
    "GET /bucket/lake/ended?uploadId=ended",
    "GET /bucket/?key-marker=k&prefix=lake%2F&uploads=",
    "GET /bucket/lake/killed?uploadId=killed",
    "DELETE /bucket/lake/killed?uploadId=killed",
  ]);
});
