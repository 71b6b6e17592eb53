import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { existsSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { connect as startTls, type TLSSocket } from "node:tls";
import type { Client } from "pg";
import { LakeError } from "../../base/index.js";
import { sqlState } from "../errors.js";
import { LendingSocket } from "../socket.js";
import { logIn, type Startup } from "./login.js";
import { defaultSocketFolder, type Host, type Settings } from "./settings.js";
import { tlsOptions } from "./tls.js";

const SSL_REQUEST = Buffer.from([0, 0, 0, 8, 4, 210, 22, 47]);

/** One address of a host, or its socket's file. */
export interface Endpoint extends Host {
  readonly path?: string;
}

export async function endpointsOf(host: Host): Promise<Endpoint[]> {
  if (host.address) return [host];
  const folder = host.name || defaultSocketFolder();
  const path = join(folder, `.s.PGSQL.${host.port}`);
  if (host.name ? folder.startsWith("/") : existsSync(path)) return [{ ...host, name: folder, path }];
  const name = host.name || "localhost";
  return (await lookup(name, { all: true })).map(({ address }) => ({ ...host, name, address }));
}

async function offersTls(socket: Socket, { isTlsDirect, isTlsRequired }: Settings): Promise<boolean> {
  if (isTlsDirect) return true;
  socket.write(SSL_REQUEST);
  const reply = String(await Promise.race([once(socket, "data"), once(socket, "close")]));
  // More than the one byte would be text from someone on the way, to be taken for the server's.
  if (reply !== "S" && reply !== "N") throw new Error("Connection terminated with no answer to the request for TLS");
  if (reply === "N" && isTlsRequired) throw new Error("The server does not support TLS");
  return reply === "S";
}

async function encrypt(socket: Socket, settings: Settings, host: string): Promise<TLSSocket> {
  const secure = startTls({ ...tlsOptions(settings, host), socket });
  await once(secure, "secureConnect");
  if (settings.isTlsDirect && !secure.alpnProtocol) throw new Error("The server does not support direct TLS");
  return secure;
}

/** Whether each try asks for TLS. */
function triesOf({ sslmode, isTlsRequired, parameters }: Settings, { path }: Endpoint): boolean[] {
  if (path && parameters.requirepeer)
    throw new LakeError("usage", "Lake cannot honour requirepeer, since it cannot tell who listens on a Unix socket.", {
      fix: "Take it out, and keep the socket in a folder that only Postgres can write to.",
    });
  if (path || sslmode === "disable") return [false];
  if (isTlsRequired) return [true];
  return sslmode === "prefer" ? [true, false] : [false, true];
}

/**
 * Under `prefer` and `allow`, a failed handshake or a refused login is tried again with the other choice of TLS.
 * The signal cuts the connection, also after this has returned.
 */
export async function openEndpoint(
  settings: Settings,
  endpoint: Endpoint,
  startup: Startup,
  signal: AbortSignal,
): Promise<Client> {
  const { default: pg } = await import("pg");
  const { path, address, port, name } = endpoint;
  const failures: unknown[] = [];
  for (const asksForTls of triesOf(settings, endpoint)) {
    signal.throwIfAborted();
    const socket = new LendingSocket().on("error", () => undefined);
    signal.addEventListener("abort", () => socket.destroy());
    let [usesTls, isInHandshake] = [false, false];
    try {
      await once(path ? socket.connect(path) : socket.connect(port, address), "connect");
      socket.setKeepAlive(settings.parameters.keepalives !== "0", settings.keepAliveMs).setNoDelay();
      usesTls = asksForTls && (await offersTls(socket, settings));
      isInHandshake = usesTls;
      const stream = usesTls ? await encrypt(socket, settings, name) : socket;
      isInHandshake = false;
      return await logIn(pg.Client, stream, settings, endpoint, startup);
    } catch (error) {
      socket.destroy();
      if (error instanceof LakeError) throw error;
      failures.push(error);
      const isRefusal = isInHandshake || /^(28|ERR_SSL)/.test(sqlState(error) ?? "");
      if (!isRefusal || usesTls !== asksForTls) break;
    }
  }
  // That pg_hba.conf rules out one of the two says less than what went wrong with the other.
  throw failures.find((error) => sqlState(error) !== "28000") ?? failures[0];
}
