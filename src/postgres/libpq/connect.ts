import type { Client } from "pg";
import { abortable, LakeError } from "../../base/index.js";
import { sourceError } from "../errors.js";
import { type Endpoint, endpointsOf, openEndpoint } from "./endpoint.js";
import type { Startup } from "./login.js";
import { type Host, placeOf, type Settings, settingsOf } from "./settings.js";
import { withParameters } from "./url.js";

type ServerKind = Exclude<Settings["target"], "prefer-standby">;

export interface ConnectOptions extends Startup {
  /** Which of several servers to take, where `target_session_attrs` leaves that open. */
  readonly server: "primary" | "standby" | "any";
  /** Gives up connecting. It has no hold on the connection afterwards. */
  readonly signal?: AbortSignal | undefined;
}

export interface Connected {
  readonly client: Client;
  readonly place: string;
  /** A URL that leads to this same server, whatever the other hosts and DNS do later. */
  readonly url: string;
  readonly isUnixSocket: boolean;
}

async function isOfKind(client: Client, kind: ServerKind): Promise<boolean> {
  if (kind === "any") return true;
  const { rows } = await client.query<Record<ServerKind, boolean>>(
    `SELECT standby, NOT standby AS primary, read_only AS "read-only", NOT read_only AS "read-write"
     FROM pg_catalog.pg_is_in_recovery() standby,
       CAST(pg_catalog.current_setting('transaction_read_only') AS boolean) read_only`,
  );
  return rows[0]?.[kind] === true;
}

/** One server, within `connect_timeout`. */
async function attempt(
  settings: Settings,
  endpoint: Endpoint,
  kind: ServerKind,
  options: ConnectOptions,
): Promise<Client> {
  const limit = new AbortController();
  const expire = (): void => limit.abort(new Error("timeout expired"));
  const timer = settings.connectTimeoutMs > 0 ? setTimeout(expire, settings.connectTimeoutMs) : undefined;
  options.signal?.addEventListener("abort", expire);
  const open = async (): Promise<Client> => {
    if (options.signal?.aborted) expire();
    const client = await openEndpoint(settings, endpoint, options, limit.signal);
    if (await isOfKind(client, kind)) return client;
    await client.end();
    throw new Error(`the server is not ${kind}, which is what Lake looks for (target_session_attrs).`);
  };
  try {
    return await abortable(open(), limit.signal);
  } catch (error) {
    limit.abort();
    throw error;
  } finally {
    clearTimeout(timer);
    options.signal?.removeEventListener("abort", expire);
  }
}

function kindsToTry({ target }: Settings, { server }: ConnectOptions, hasChoice: boolean): ServerKind[] {
  if (target === "prefer-standby") return hasChoice ? ["standby", "any"] : ["any"];
  return [target === "any" && hasChoice ? server : target];
}

/**
 * Connects as libpq does. The hosts and their addresses are tried in order, and one that is away or of the wrong kind
 * is passed over. Any other failure, such as a wrong password, ends the search.
 */
export async function connect(url: string, options: ConnectOptions): Promise<Connected> {
  const settings = settingsOf(url);
  const { hosts, database } = settings;
  const failures: LakeError[] = [];
  const passOver = (host: Host, cause: unknown): undefined => {
    const error = sourceError(cause, placeOf([host], database));
    if (error.kind !== "unavailable") throw error;
    failures.push(error);
  };
  const found = await Promise.all(hosts.map((host) => endpointsOf(host).catch((error) => passOver(host, error))));
  const endpoints = found.flatMap((each) => each ?? []);
  for (const kind of kindsToTry(settings, options, endpoints.length > 1)) {
    for (const endpoint of endpoints) {
      const client = await attempt(settings, endpoint, kind, options).catch((error) => passOver(endpoint, error));
      if (!client) continue;
      const { name, address, port, path } = endpoint;
      const pinned = withParameters(url, { host: name, hostaddr: address, port: String(port) });
      return { client, place: placeOf(hosts, database), url: pinned, isUnixSocket: path !== undefined };
    }
  }
  const messages = new Set(failures.map(({ message }) => message));
  const { fix, cause } = failures.at(-1) ?? {};
  throw new LakeError("unavailable", [...messages].join("\n"), { fix, cause });
}
