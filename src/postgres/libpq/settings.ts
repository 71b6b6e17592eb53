import { existsSync } from "node:fs";
import { isIP } from "node:net";
import { userInfo } from "node:os";
import { LakeError } from "../../base/index.js";
import { serviceParameters } from "./files.js";
import { type Keyword, type Parameters, parseUrl, VARIABLES } from "./url.js";

const DEFAULT_PORT = 5432;
/** libpq would wait for ever, which a server that nobody watches must not. */
const CONNECT_TIMEOUT_S = 15;
const KEEP_ALIVE_S = 15;
const TLS_VERSIONS = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"] as const;
const AUTH_METHODS = ["none", "password", "md5", "scram-sha-256", "gss", "sspi", "oauth"];

export interface Host {
  /** A name, an address or a socket's folder, as written. Certificates and the password file are compared with it. */
  readonly name: string;
  /** Spares looking the name up. */
  readonly address: string;
  readonly port: number;
}

export type Settings = ReturnType<typeof settingsOf>;

/** The URL comes first, then its service, then the environment. */
export function parametersOf(url: string): Parameters {
  const { env } = process;
  const parameters: Parameters = env.PGREQUIRESSL?.startsWith("1") ? { sslmode: "require" } : {};
  for (const [keyword, variable] of Object.entries(VARIABLES)) {
    const value = variable && env[variable];
    if (value) parameters[keyword as Keyword] = value;
  }
  const written = parseUrl(url);
  const service = written.service ?? parameters.service;
  return { ...parameters, ...(service && serviceParameters(service)), ...written };
}

function mistake(keyword: Keyword, problem: string): LakeError {
  const variable = VARIABLES[keyword];
  return new LakeError("usage", `The connection parameter ${keyword} ${problem}.`, {
    fix: `Correct it in the Postgres URL${variable ? `, or in ${variable}` : ""}.`,
  });
}

function wholeNumber(keyword: Keyword, text: string | undefined, fallback: number, most: number): number {
  if (!text) return fallback;
  if (/^\s*\d+\s*$/.test(text) && Number(text) <= most) return Number(text);
  throw mistake(keyword, `must be a whole number up to ${most}`);
}

/** Where `psql` looks for a socket: Linux distributions build it with the first folder, and others with the second. */
export function defaultSocketFolder(): string {
  return existsSync("/var/run/postgresql") ? "/var/run/postgresql" : "/tmp";
}

function hostsOf({ host, hostaddr, port }: Parameters): Host[] {
  const [names, addresses, ports] = [(host ?? "").split(","), (hostaddr ?? "").split(","), (port ?? "").split(",")];
  const count = Math.max(names.length, addresses.length);
  if (host && hostaddr && names.length !== addresses.length) throw mistake("hostaddr", "must list one for each host");
  if (addresses.some((address) => address && !isIP(address))) throw mistake("hostaddr", "must list IP addresses");
  if (ports.length !== 1 && ports.length !== count) throw mistake("port", "must list one for all hosts, or for each");
  return Array.from({ length: count }, (_, at) => ({
    name: names[at] ?? "",
    address: addresses[at] ?? "",
    port: wholeNumber("port", ports[at] ?? port, DEFAULT_PORT, 65_535),
  }));
}

/** Names servers and their database, with no password. */
export function placeOf(hosts: readonly Host[], database: string): string {
  return `${hosts.map(({ name, address, port }) => `${name || address || "localhost"}:${port}`).join(",")}/${database}`;
}

/** `require_auth` lists either the methods to allow, or those to refuse, each after a `!`. */
function authMethodsOf(list: string | undefined): string[] {
  if (!list) return AUTH_METHODS;
  const prefix = list.startsWith("!") ? "!" : "";
  const items = list.split(",");
  if (!items.every((item) => AUTH_METHODS.some((method) => item === prefix + method)))
    throw mistake("require_auth", `must list some of ${AUTH_METHODS.join(", ")}, all with a ! or all without`);
  return prefix ? AUTH_METHODS.filter((method) => !items.includes(prefix + method)) : items;
}

/** What a URL means to libpq, with its service, the environment and the defaults. */
export function settingsOf(url: string) {
  const parameters = parametersOf(url);
  const choice = <const T extends string>(keyword: Keyword, values: readonly T[], fallback: NoInfer<T>): T => {
    const chosen = values.find((value) => value.toLowerCase() === (parameters[keyword] ?? fallback).toLowerCase());
    if (chosen) return chosen;
    throw mistake(keyword, `must be one of ${values.join(", ")}, as Lake can honour no other`);
  };
  const seconds = (keyword: Keyword, fallback: number): number =>
    wholeNumber(keyword, parameters[keyword], fallback, 86_400) * 1000;
  const sslmode = choice(
    "sslmode",
    ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"],
    parameters.sslrootcert === "system" ? "verify-full" : "prefer",
  );
  const isTlsRequired = sslmode === "require" || sslmode.startsWith("verify");
  const isTlsDirect = choice("sslnegotiation", ["postgres", "direct"], "postgres") === "direct";
  if (parameters.sslrootcert === "system" && sslmode !== "verify-full")
    throw mistake("sslmode", "must be verify-full with sslrootcert=system, since anyone can get such a certificate");
  if (isTlsDirect && !isTlsRequired) throw mistake("sslmode", "must be require or stronger with sslnegotiation=direct");
  choice("gssencmode", ["disable", "prefer"], "prefer");
  const user = parameters.user || userInfo().username;
  return {
    parameters,
    hosts: hostsOf(parameters),
    user,
    database: parameters.dbname || user,
    sslmode,
    isTlsRequired,
    isTlsDirect,
    sendsCertificate: choice("sslcertmode", ["disable", "allow"], "allow") === "allow",
    minTlsVersion: choice("ssl_min_protocol_version", TLS_VERSIONS, "TLSv1.2"),
    maxTlsVersion: choice("ssl_max_protocol_version", TLS_VERSIONS, "TLSv1.3"),
    channelBinding: choice("channel_binding", ["disable", "prefer", "require"], "prefer"),
    authMethods: authMethodsOf(parameters.require_auth),
    target: choice(
      "target_session_attrs",
      ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"],
      "any",
    ),
    /** For each address. 0 is no limit. */
    connectTimeoutMs: seconds("connect_timeout", CONNECT_TIMEOUT_S),
    keepAliveMs: seconds("keepalives_idle", KEEP_ALIVE_S),
  };
}
