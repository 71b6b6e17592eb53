import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { isFromOwnAccount } from "../../src/rest-api/access/local-account.js";
import { failure, serve } from "./served.js";

/** Only root could start a client of another account. So the server is made to take itself for another instead. */
function runAsAnotherAccount() {
  const spy = vi.spyOn(process, "geteuid").mockReturnValue(process.geteuid() + 1);
  onTestFinished(() => spy.mockRestore());
}

test("without tokens, only the server's own account gets in", async () => {
  expect((await (await serve()).api.get("namespaces")).status).toBe(200);
  const { api, url } = await serve();
  runAsAnotherAccount();
  const refusal = failure(403, "ForbiddenException", expect.stringContaining("server.tokens"));
  expect(await api.get("namespaces")).toMatchObject(refusal);
  expect(await api.post("namespaces", { namespace: ["a"] })).toMatchObject(refusal);
  expect((await fetch(`${url}/metrics`)).status).toBe(403);
});

test("a token, or auth: none, lets another account in", async () => {
  const [open, guarded] = [await serve({ auth: "none" }), await serve({ tokens: [{ token: "t", role: "read" }] })];
  runAsAnotherAccount();
  for (const api of [open.api, guarded.as("t")]) expect((await api.get("namespaces")).status).toBe(200);
});

async function connection(host: string) {
  const server = createServer({ allowHalfOpen: true });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = connect((server.address() as AddressInfo).port, host);
  const [accepted] = (await once(server, "connection")) as [Socket];
  onTestFinished(() => void [server.close(), client.destroy(), accepted.destroy()]);
  return { client, accepted };
}

test("a client is known through an IPv6 socket too, as Java opens them", async () => {
  expect(await isFromOwnAccount((await connection("::ffff:127.0.0.1")).accepted)).toBe(true);
});

test("a client that has closed its socket is nobody's", async () => {
  const { client, accepted } = await connection("127.0.0.1");
  await once(client.destroy(), "close");
  expect(await isFromOwnAccount(accepted)).toBe(false);
});
