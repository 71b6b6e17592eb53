import { expect, onTestFinished, test } from "vitest";
import { serveLake } from "../../src/lake/index.js";
import { until } from "../support/lake.js";
import { isSignedBy, Receiver, SECRET } from "./receiver.js";
import { lakeWith } from "./running.js";

const tokens = [
  { token: "root", role: "admin" },
  { token: "writer", role: "write" },
  { token: "local", role: "admin", namespaces: ["public"] },
];

async function setUp(allowsReceiver: boolean) {
  const receiver = await Receiver.start();
  const subscriptions = allowsReceiver ? { allowed_hosts: [`127.0.0.1:${receiver.port}`] } : {};
  const running = await lakeWith({ server: { tokens }, subscriptions });
  const server = await serveLake(running.lake, 0);
  onTestFinished(() => server.close());
  async function call(method: string, path: string, body?: object | string, token = "root") {
    const init = { method, headers: { authorization: `Bearer ${token}` } };
    const sent = typeof body === "object" ? JSON.stringify(body) : (body ?? null);
    const reply = await fetch(`${server.url}/lake/v1/subscriptions${path}`, { ...init, body: sent });
    const text = await reply.text();
    return { status: reply.status, text, body: text && JSON.parse(text) };
  }
  await running.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1)");
  return { ...running, receiver, call };
}

test("a subscription gets each commit after its creation, under either of two secrets, until it is deleted", async () => {
  const { receiver, call, sql, deliver, lake, logged } = await setUp(true);
  const created = await call("POST", "", { url: receiver.url, tables: ["t"], events: ["row.inserted"] });
  const { id, secret } = created.body;
  expect([created.status, secret]).toEqual([201, expect.stringMatching(/^whsec_.{44}$/)]);
  await sql("INSERT INTO t VALUES (2, 2); DELETE FROM t WHERE id = 1");
  expect((await call("GET", `/${id}`)).body).toMatchObject({ state: "stopped", backlog_commits: 2 });
  await deliver();
  await expect.poll(async () => (await call("GET", `/${id}`)).body.backlog_commits, { timeout: 20_000 }).toBe(0);
  expect(receiver.events.map((event) => [event.data.rows, isSignedBy(secret, event)])).toEqual([
    [[{ id: 2, n: 2 }], true],
  ]);

  receiver.answer = (event) => (isSignedBy(SECRET, event) ? 204 : 401);
  expect((await call("POST", `/${id}/secret`, { secret: SECRET })).body.secret).toBe(SECRET);
  await sql("INSERT INTO t VALUES (3, 3)");
  expect(isSignedBy(secret, await receiver.first("row.inserted", ({ rows }) => rows[0].id === 3))).toBe(true);

  const listing = await call("GET", "");
  expect(listing.body.subscriptions).toMatchObject([
    { id, origin: `http://127.0.0.1:${receiver.port}`, tables: ["t"] },
  ]);
  expect([listing.text, (await call("GET", `/${id}`)).text, ...logged].join()).not.toMatch(/whsec_|path-secret/);
  expect((await call("DELETE", `/${id}`)).status).toBe(204);
  expect((await call("GET", `/${id}`)).status).toBe(404);
  await until("delivery to end", async () => !(await lake.catalog.leaseHolder(`output/${id}`)));
  await expect.poll(() => lake.catalog.listState("")).toEqual([]);
});

test("a subscription that is gone goes on at a new URL, with its backlog", async () => {
  const { receiver, call, sql, deliver } = await setUp(true);
  receiver.answer = () => 410;
  const { id, secret } = (await call("POST", "", { url: receiver.url })).body;
  await deliver();
  await sql("INSERT INTO t VALUES (2, 2)");
  await until("a stop", async () => (await call("GET", `/${id}`)).body.state === "disabled");
  receiver.answer = (_, { req }) => (req.url === "/new" ? 204 : 410);
  expect((await call("POST", `/${id}/url`, { url: `http://localhost:${receiver.port}/new` })).status).toBe(400);
  expect((await call("POST", `/${id}/url`, { url: `http://127.0.0.1:${receiver.port}/new` })).status).toBe(200);
  const event = await receiver.first("row.inserted");
  expect([event.data.rows, isSignedBy(secret, event)]).toEqual([[{ id: 2, n: 2 }], true]);
  await until("good health", async () => (await call("GET", `/${id}`)).body.healthy);
});

test("only an admin of the whole lake may use the API", async () => {
  const { receiver, call } = await setUp(true);
  const { id } = (await call("POST", "", { url: receiver.url })).body;
  const requests = [
    ["GET", ""],
    ["POST", ""],
    ["GET", `/${id}`],
    ["POST", `/${id}/secret`],
    ["POST", `/${id}/url`],
    ["DELETE", `/${id}`],
  ] as const;
  for (const [method, path] of requests) {
    const statuses = ["nobody", "writer", "local"].map(
      async (token) => (await call(method, path, undefined, token)).status,
    );
    expect(await Promise.all(statuses)).toEqual([401, 403, 403]);
  }
});

test("a mistaken request is refused with its cause, and no secret of it is quoted", async () => {
  const { receiver, call, logged } = await setUp(true);
  const { url, port } = receiver;
  const mistakes: [object | string, RegExp][] = [
    [{}, /body.url must be a URL/],
    [`{"secret": ${SECRET}}`, /not valid JSON/],
    [[SECRET], /must be a JSON object/],
    [{ url, secret: "whsec_c2hvcnQ=" }, /body.secret must be whsec_ and then 24 to 64 bytes/],
    [{ url, [SECRET]: true }, /unknown member\./],
    [{ url, event: ["*"] }, /Did you mean events/],
    [{ url, events: ["row.changed"] }, /body.events\[0\] must be one of/],
    [{ url, tables: [] }, /at least one/],
    [{ url, tables: ['public."'] }, /body.tables\[0\] must be a table/],
    [{ url, retention: "1y" }, /from 1s to 90d/],
    [{ url: `ftp://127.0.0.1:${port}/path-secret` }, /must be an https/],
    [{ url: `http://me:path-secret@127.0.0.1:${port}/` }, /no user or password/],
  ];
  for (const [body, cause] of mistakes) {
    const { status, text } = await call("POST", "", body);
    expect([status, text]).toEqual([400, expect.stringMatching(cause)]);
    expect(text + logged).not.toMatch(/whsec_\w|path-secret/);
  }
  expect((await call("GET", "")).body.subscriptions).toEqual([]);
});

test("a receiver on this machine is not reached unless it is allowed, whether by its address or by a name", async () => {
  const { receiver, call, flush, sql } = await setUp(false);
  for (const url of [receiver.url, receiver.url.replace("http", "https")]) {
    const { status, text } = await call("POST", "", { url });
    expect([status, text]).toEqual([400, expect.stringMatching(/not on the public internet.*allowed_hosts/)]);
  }
  expect((await call("POST", "", { url: `http://localhost:${receiver.port}` })).text).toContain(
    "must start with https",
  );
  const { id } = (await call("POST", "", { url: `https://localhost:${receiver.port}` })).body;
  await sql("INSERT INTO t VALUES (2, 2)");
  await expect(flush()).rejects.toThrow("not on the public internet");
  expect((await call("GET", `/${id}`)).body.last_error).toMatch(/^The host localhost is not on the public internet/);
  expect(receiver.connections).toBe(0);
});
