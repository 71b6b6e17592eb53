import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import {
  DeleteObjectCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
  S3Client,
} from "@aws-sdk/client-s3";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { freePort } from "../../src/demo/index.js";
import { startMinio, type TestMinio } from "../support/minio.js";
import { createTable, failure, schema, serve } from "./served.js";

const T = "namespaces/a/tables/t";
const tokens = [
  { token: "reader", role: "read" },
  { token: "writer", role: "write" },
] as const;

let minio: TestMinio;

beforeAll(async () => {
  minio = await startMinio();
  for (const [name, value] of Object.entries(minio.env)) vi.stubEnv(name, value);
});
afterAll(() => minio?.stop());

async function serveS3(stsEndpoint?: string, lifetimeMs = 900_000) {
  const { endpoint, region, bucket } = minio;
  const warehouse = `s3://${bucket}/${crypto.randomUUID()}`;
  const sts = stsEndpoint ? { endpoint: stsEndpoint, lifetimeMs } : undefined;
  return { warehouse, ...(await serve({ tokens, s3: { endpoint, region }, sts }, { warehouse })) };
}

/** What an engine can do in a table's folder with nothing but the config that it was sent. */
async function abilities(config: Record<string, string>, table: { "metadata-location": string }) {
  const s3 = new S3Client({
    endpoint: config["s3.endpoint"],
    region: config["client.region"],
    forcePathStyle: config["s3.path-style-access"] === "true",
    credentials: {
      accessKeyId: config["s3.access-key-id"],
      secretAccessKey: config["s3.secret-access-key"],
      sessionToken: config["s3.session-token"],
    },
  });
  const [, Bucket, Key] = /^s3:\/\/(.*?)\/(.*)$/.exec(table["metadata-location"])!;
  const Prefix = Key.replace(/metadata\/.*/, "");
  const attempts = {
    read: () => s3.send(new GetObjectCommand({ Bucket, Key })).then(({ Body }) => Body!.transformToString()),
    list: () => s3.send(new ListObjectsV2Command({ Bucket, Prefix })),
    write: () => s3.send(new PutObjectCommand({ Bucket, Key: `${Prefix}data/x`, Body: "x" })),
    delete: () => s3.send(new DeleteObjectCommand({ Bucket, Key: `${Prefix}data/x` })),
  };
  const able: string[] = [];
  for (const [name, attempt] of Object.entries(attempts)) {
    await attempt().then(
      () => able.push(name),
      (error) => expect(error.name).toBe("AccessDenied"),
    );
  }
  s3.destroy();
  return able;
}

describe("on S3", () => {
  it("engines learn the endpoint, region and path style, and never Lake's own keys", async () => {
    const { as } = await serveS3();
    const settings = {
      "s3.endpoint": minio.endpoint,
      "s3.path-style-access": "true",
      "s3.region": minio.region,
      "client.region": minio.region,
    };
    await createTable(as("writer"), "a", "t");
    const { body } = await as("writer").get(T, { "x-iceberg-access-delegation": "vended-credentials" });
    expect([body.config, body["storage-credentials"]]).toEqual([settings, undefined]);
    expect((await as("reader").get("config")).body.defaults).toEqual(settings);
  });

  it("vended keys reach one table, as far as the caller's role does", async () => {
    const { as, warehouse, logged } = await serveS3(minio.endpoint);
    const table = await createTable(as("writer"), "a", "t", { location: `${warehouse}/t` });
    const neighbour = await createTable(as("writer"), "a", "t2", { location: `${warehouse}/t2` });
    const [refreshed] = (await as("reader").get(table.config["client.refresh-credentials-endpoint"].slice(3))).body[
      "storage-credentials"
    ];
    expect(refreshed.prefix).toBe(`${warehouse}/t`);
    expect(await abilities(table.config, table)).toEqual(["read", "list", "write", "delete"]);
    expect(await abilities(refreshed.config, table)).toEqual(["read", "list"]);
    expect(await abilities((await as("writer").get(`${T}_v1`)).body.config, table)).toEqual(["read", "list"]);
    expect(await abilities(table.config, neighbour)).toEqual([]);
    expect(Number(table.config["s3.session-token-expires-at-ms"])).toBeLessThanOrEqual(Date.now() + 900_000);
    expect(JSON.stringify(table) + logged).not.toContain(minio.secretAccessKey);
    expect(logged.join()).not.toContain(table.config["s3.secret-access-key"]);
  });

  it("keys are renewed at half their lifetime, and the ETag with them", async () => {
    const { as } = await serveS3(minio.endpoint);
    await createTable(as("writer"), "a", "t");
    const unchanged = { "if-none-match": String((await as("reader").get(T)).headers.etag) };
    expect((await as("reader").get(T, unchanged)).status).toBe(304);
    const later = vi.spyOn(Date, "now").mockReturnValue(Date.now() + 451_000);
    expect(
      (
        await as("reader")
          .get(T, unchanged)
          .finally(() => later.mockRestore())
      ).status,
    ).toBe(200);
  });

  it("a folder with a wildcard in its name gets no keys", async () => {
    const { as, warehouse } = await serveS3(minio.endpoint);
    const staging = { name: "t", schema, location: `${warehouse}/*`, "stage-create": true };
    await as("writer").post("namespaces", { namespace: ["a"] });
    expect(await as("writer").post("namespaces/a/tables", staging)).toMatchObject(failure(403, "ForbiddenException"));
  });

  it("a table is still created while STS is down, and loads for engines that want no keys", async () => {
    const { as } = await serveS3(`http://127.0.0.1:${await freePort()}`);
    expect((await createTable(as("writer"), "a", "t")).config["s3.access-key-id"]).toBeUndefined();
    expect(await as("reader").get(T)).toMatchObject(failure(503, "ServiceUnavailableException"));
    expect((await as("reader").get(T, { "x-iceberg-access-delegation": "remote-signing" })).status).toBe(200);
  });

  it("keys last an hour where AWS allows a chained role no longer, and are renewed in time", async () => {
    const asked: number[] = [];
    const sts = createServer(async (request, response) => {
      const seconds = Number(new URLSearchParams((await request.toArray()).join("")).get("DurationSeconds"));
      asked.push(seconds);
      const keys = `<AccessKeyId>key${asked.length}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
        <SessionToken>t</SessionToken><Expiration>${new Date(Date.now() + seconds * 1000).toISOString()}</Expiration>`;
      const refusal = `<Code>ValidationError</Code><Message>The requested DurationSeconds exceeds the 1 hour session
        limit for roles assumed by role chaining.</Message>`;
      if (seconds > 3600) response.writeHead(400).end(`<ErrorResponse><Error>${refusal}</Error></ErrorResponse>`);
      else response.end(`<R><AssumeRoleResult><Credentials>${keys}</Credentials></AssumeRoleResult></R>`);
    });
    await once(sts.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void sts.close().closeAllConnections());
    const { as } = await serveS3(`http://127.0.0.1:${(sts.address() as AddressInfo).port}`, 12 * 3_600_000);
    await createTable(as("writer"), "a", "t");
    const key = async () => (await as("writer").get(T)).body.config["s3.access-key-id"];
    expect([await key(), asked]).toEqual(["key2", [43_200, 3600]]);
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 31 * 60_000 });
    onTestFinished(() => void vi.useRealTimers());
    expect(await key()).toMatch(/^key[4-9]$/);
  });

  it("purging removes a table's objects, and none of a table whose folder starts alike", async () => {
    const { as, warehouse, storage } = await serveS3();
    await createTable(as("writer"), "a", "t", { location: `${warehouse}/t` });
    const neighbour = await createTable(as("writer"), "a", "t2", { location: `${warehouse}/t2` });
    await as("writer").delete(`${T}?purgeRequested=true`);
    const left = [];
    for await (const { url } of storage.list(warehouse)) if (!url.includes("/_lake_catalog/")) left.push(url);
    expect(left).toEqual([neighbour["metadata-location"]]);
  });
});
