import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { type Client, createTable, creationOf, failure, schema, serve, setProperties, view } from "./served.js";

const tokens = [
  { token: "reader-secret", role: "read", name: "dashboards" },
  { token: "writer-secret", role: "write" },
  { token: "admin-secret", role: "admin" },
  { token: "eu-secret", role: "write", namespaces: [["crm", "eu"]] },
] as const;

const FORBIDDEN = failure(403, "ForbiddenException");
const UNAUTHORIZED = failure(401, "NotAuthorizedException");

async function endpointsIn(api: Client, namespace: string): Promise<string[][]> {
  return (await api.get("config")).body.endpoints.map((endpoint: string) =>
    endpoint
      .replace("/v1/{prefix}/", "")
      .replace("{namespace}", namespace)
      .replace(/\{\w+\}/, "t")
      .split(" "),
  );
}

function passTime(durationMs: number) {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + durationMs });
  onTestFinished(() => void vi.useRealTimers());
}

describe("tokens", () => {
  it("are needed by every endpoint, and reach no log or reply", async () => {
    const { api, as, logged } = await serve({ tokens });
    for (const [method, path] of [...(await endpointsIn(as("admin-secret"), "a")), ["GET", "config"], ["GET", "x"]]) {
      for (const stranger of [api, as("wrong-secret")]) {
        const reply = await stranger.send(method, path);
        expect(reply, path).toMatchObject({ status: 401, headers: { "www-authenticate": 'Bearer realm="lake"' } });
        logged.push(reply.text);
      }
    }
    expect(logged.join()).not.toContain("-secret");
  });

  it("with the read role change nothing", async () => {
    const { as } = await serve({ tokens });
    await createTable(as("writer-secret"), "a", "t");
    for (const [method, path] of await endpointsIn(as("reader-secret"), "a")) {
      const isReading = method === "GET" || method === "HEAD" || path.endsWith("metrics");
      expect((await as("reader-secret").send(method, path)).status === 403, `${method} ${path}`).toBe(!isReading);
    }
    expect((await as("reader-secret").delete("namespaces/a")).text).toContain("token dashboards lacks");
  });

  it("held to a namespace see only the way to it and what is inside", async () => {
    const { as } = await serve({ tokens });
    for (const namespace of ["crm", "crm.us", "crm.eu", "crm.eu.north", "hr"])
      await createTable(as("admin-secret"), namespace, "t");
    await as("admin-secret").post("namespaces/crm/properties", { updates: { owner: "hidden" } });
    const eu = as("eu-secret");
    expect((await eu.get("namespaces?pageToken=&pageSize=1")).body).toEqual({
      namespaces: [["crm"]],
      "next-page-token": null,
    });
    expect((await eu.get("namespaces?parent=crm")).body.namespaces).toEqual([["crm", "eu"]]);
    expect((await eu.get("namespaces/crm")).body.properties).toEqual({});
    expect((await eu.get("namespaces/crm/tables")).body.identifiers).toEqual([]);
    expect(await eu.get("namespaces/crm/tables/t")).toMatchObject(FORBIDDEN);
    expect(await eu.get("namespaces?parent=hr")).toMatchObject(FORBIDDEN);
    expect((await eu.post("namespaces/crm%1Feu%1Fnorth/tables/t", setProperties({ k: "v" }))).status).toBe(200);
    for (const namespace of ["hr", "crm%1Fus", "crm.eu", "missing"]) {
      for (const [method, path] of await endpointsIn(eu, namespace)) {
        if (path.includes(namespace)) expect((await eu.send(method, path)).status, `${method} ${path}`).toBe(403);
      }
    }
  });

  it("held to a namespace cannot leave it through a body", async () => {
    const { as, folder } = await serve({ tokens });
    const other = await createTable(as("admin-secret"), "hr", "t");
    const eu = as("eu-secret");
    await createTable(eu, "crm.eu", "t");
    const [own, foreign] = [["crm", "eu"], ["hr"]].map((namespace) => ({ namespace, name: "t" }));
    const [location, inside] = [`${folder}/allowed/x`, "namespaces/crm%1Feu"];
    const attempts: [string, object][] = [
      ["namespaces", { namespace: ["crm", "us"] }],
      ["tables/rename", { source: foreign, destination: { ...own, name: "u" } }],
      ["tables/rename", { source: own, destination: { ...foreign, name: "u" } }],
      ["views/rename", { source: foreign, destination: own }],
      [
        "transactions/commit",
        { "table-changes": [own, foreign].map((identifier) => ({ identifier, ...setProperties({}) })) },
      ],
      [`${inside}/register`, { name: "u", "metadata-location": other["metadata-location"] }],
      [`${inside}/register-view`, { name: "u", "metadata-location": other["metadata-location"] }],
      [`${inside}/tables`, { name: "u", schema, location }],
      [`${inside}/views`, { name: "u", ...view, location }],
      [`${inside}/tables/t`, { requirements: [], updates: [{ action: "set-location", location }] }],
      [`${inside}/tables/t`, setProperties({ "write.metadata.path": location })],
    ];
    for (const [path, body] of attempts) expect(await eu.post(path, body), path).toMatchObject(FORBIDDEN);
    const staged = await createTable(eu, "crm.eu", "u", { "stage-create": true });
    const finish = { requirements: [{ type: "assert-create" }], updates: creationOf(staged.metadata) };
    expect((await eu.post(`${inside}/tables/u`, finish)).status).toBe(200);
  });

  it("get no answer that was recorded for another", async () => {
    const { as } = await serve({ tokens });
    const [body, key] = [{ namespace: ["hr"] }, { "idempotency-key": randomUUID() }];
    await as("admin-secret").post("namespaces", body, key);
    expect((await as("eu-secret").post("namespaces", body, key)).status).toBe(400);
  });

  it("cannot be guessed quickly, while known callers go on", async () => {
    const { as } = await serve({ tokens });
    await as("reader-secret").get("config");
    for (let repeat = 0; repeat < 120; repeat++) expect((await as("stale").get("config")).status).toBe(401);
    for (let guess = 1; guess < 100; guess++) await as(`guess-${guess}`).get("config");
    expect(await as("one-more").get("config")).toMatchObject(failure(429, "SlowDownException"));
    expect((await as("admin-secret").get("config")).status).toBe(429);
    expect((await as("reader-secret").get("config")).status).toBe(200);
    passTime(61_000);
    expect((await as("admin-secret").get("config")).status).toBe(200);
  });
});

describe("OAuth2 clients", () => {
  const clients = [{ id: "etl", secret: "s3cr+t:%41", role: "read" }] as const;
  const grant = { grant_type: "client_credentials", client_id: "etl", client_secret: clients[0].secret };
  const ask = (api: Client, form: Record<string, string>, headers = {}) =>
    api.post("oauth/tokens", String(new URLSearchParams(form)), {
      "content-type": "application/x-www-form-urlencoded",
      ...headers,
    });

  it("get a token with their role, which every server of that config takes for an hour", async () => {
    const [one, two] = [await serve({ clients }), await serve({ clients })];
    const rotated = await serve({ clients: [{ ...clients[0], secret: "new" }] });
    const { body } = await ask(one.api, grant);
    expect(body).toMatchObject({ token_type: "bearer", expires_in: 3600 });
    expect((await two.as(body.access_token).get("namespaces")).status).toBe(200);
    expect(await two.as(body.access_token).post("namespaces", { namespace: ["a"] })).toMatchObject(FORBIDDEN);
    expect(await rotated.as(body.access_token).get("namespaces")).toMatchObject(UNAUTHORIZED);
    passTime(3_601_000);
    expect((await two.as(body.access_token).get("namespaces")).text).toContain("expired");
  });

  it("may send their secret in a Basic header, and need it to renew a token", async () => {
    const { api, as } = await serve({ clients });
    const token = (await ask(api, grant)).body.access_token;
    const exchange = { grant_type: "urn:ietf:params:oauth:grant-type:token-exchange", subject_token: token };
    for (const secret of [grant.client_secret, encodeURIComponent(grant.client_secret)]) {
      expect((await ask(api, exchange, { authorization: `Basic ${btoa(`etl:${secret}`)}` })).status).toBe(200);
    }
    expect(await ask(as(token), exchange)).toMatchObject({ status: 401, body: { error: "invalid_client" } });
  });

  it("get OAuth's own errors", async () => {
    const { api } = await serve({ clients });
    expect(await ask(api, { ...grant, client_secret: "x" })).toMatchObject({
      status: 401,
      body: { error: "invalid_client" },
    });
    expect((await ask(api, { ...grant, grant_type: "password" })).body.error).toBe("unsupported_grant_type");
    expect((await ask(api, {})).body.error).toBe("invalid_request");
  });
});

describe("an OIDC issuer's tokens", () => {
  async function startIssuer() {
    const { publicKey, privateKey } = await generateKeyPair("ES256");
    const keys = [{ ...(await exportJWK(publicKey)), kid: "k1" }];
    const state = { isUp: true };
    const server = createServer((request, response) => {
      response.statusCode = state.isUp ? 200 : 502;
      response.end(JSON.stringify(request.url === "/keys" ? { keys } : { issuer, jwks_uri: `${issuer}/keys` }));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close().closeAllConnections());
    const issuer: string = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const usual = { iss: issuer, aud: "lake", sub: "svc", exp: Date.now() / 1000 + 600, groups: ["analysts"] };
    const sign = (claims = {}, key: CryptoKey | Uint8Array = privateKey, alg = "ES256") =>
      new SignJWT({ ...usual, ...claims }).setProtectedHeader({ alg, kid: "k1" }).sign(key);
    const grants = [
      { claims: new Map([["groups", "analysts"]]), role: "read" },
      {
        claims: new Map(Object.entries({ "realm.roles": "etl", scope: "lake" })),
        role: "write",
        namespaces: [["raw"]],
      },
    ] as const;
    return { state, usual, sign, ...(await serve({ oidc: { issuer, audience: "lake", grants } })) };
  }

  it("get the grants that their claims match", async () => {
    const { sign, as } = await startIssuer();
    const create = async (claims: object, name: string) =>
      (await as(await sign(claims)).post("namespaces", { namespace: [name] })).status;
    const etl = { realm: { roles: ["etl"] }, scope: "openid lake" };
    expect([await create({}, "raw"), await create({ ...etl, scope: "openid" }, "raw")]).toEqual([403, 403]);
    expect([await create(etl, "hr"), await create(etl, "raw")]).toEqual([403, 200]);
    expect((await as(await sign()).get("namespaces")).body.namespaces).toEqual([["raw"]]);
    expect(await as(await sign({ groups: ["analysts-2"] })).get("namespaces")).toMatchObject(FORBIDDEN);
  });

  it("name Lake in a list of audiences, or as Cognito's do", async () => {
    const { sign, as } = await startIssuer();
    for (const claims of [{ aud: ["other", "lake"] }, { aud: undefined, client_id: "lake", token_use: "access" }])
      expect((await as(await sign(claims)).get("namespaces")).status).toBe(200);
  });

  it("are refused when expired, meant for another, or not signed by the issuer", async () => {
    const { sign, as, usual } = await startIssuer();
    const wrong = [
      await sign({ exp: Date.now() / 1000 - 60 }),
      await sign({ exp: undefined }),
      await sign({ aud: "other" }),
      await sign({ aud: undefined }),
      await sign({ aud: undefined, client_id: "lake" }),
      await sign({ aud: undefined, client_id: "other", token_use: "access" }),
      await sign({ aud: "other", client_id: "lake", token_use: "access" }),
      await sign({ iss: `${usual.iss}/other` }),
      await sign({}, (await generateKeyPair("ES256")).privateKey),
      await sign({}, new Uint8Array(32), "HS256"),
      new UnsecuredJWT(usual).encode(),
    ];
    for (const token of wrong) expect(await as(token).get("namespaces")).toMatchObject(UNAUTHORIZED);
  });

  it("get a 503 while the issuer is down", async () => {
    const { sign, as, state } = await startIssuer();
    state.isUp = false;
    expect(await as(await sign()).get("namespaces")).toMatchObject(failure(503, "ServiceUnavailableException"));
  });
});
