import type { Socket } from "node:net";
import { TLSSocket } from "node:tls";
import type { Client, ClientConfig } from "pg";
import { inHome, passwordFromFile } from "./files.js";
import { defaultSocketFolder, type Host, type Settings } from "./settings.js";

export interface Startup {
  /** Unless the URL or the environment gives one. */
  readonly applicationName: string;
  readonly replication?: boolean | undefined;
}

function passwordFor({ parameters, database, user }: Settings, { name, address, port }: Host): string {
  const host = name === defaultSocketFolder() ? "localhost" : name || address || "localhost";
  const file = parameters.passfile || inHome(".pgpass");
  const password = parameters.password || passwordFromFile(file, [host, String(port), database, user]);
  if (password) return password;
  throw new Error("it asks for a password, and none was given.");
}

/**
 * Holds the server to `require_auth` and `channel_binding`, which `pg` does not know. A refusal cuts the socket before
 * any password is sent. The returned check is for the end, as a server can also let a client in without asking.
 */
function guardAuthentication(client: Client, socket: Socket, settings: Settings): () => void {
  let [isAsked, isUnproven] = [false, false];
  let refusal: Error | undefined;
  const check = (method: string, isBound: boolean): void => {
    if (!settings.authMethods.includes(method))
      refusal ??= new Error(`the server's way to authenticate is ${method}, which require_auth rules out.`);
    if (settings.channelBinding === "require" && !isBound)
      refusal ??= new Error("channel_binding=require needs SCRAM over TLS, which the server did not offer.");
    if (refusal) socket.destroy(refusal);
  };
  const asked = (method: string, isBound = false): void => {
    isAsked = true;
    check(method, isBound);
  };
  client.connection
    .on("authenticationCleartextPassword", () => asked("password"))
    .on("authenticationMD5Password", () => asked("md5"))
    .on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
      isUnproven = true;
      asked("scram-sha-256", socket instanceof TLSSocket && mechanisms.includes("SCRAM-SHA-256-PLUS"));
    })
    .on("authenticationSASLFinal", () => {
      isUnproven = false;
    });
  return () => {
    if (!isAsked) check("none", false);
    if (isUnproven) refusal ??= new Error("the server did not prove that it knows the password.");
    if (refusal) throw refusal;
  };
}

/** What `pg` cannot parse, such as a request for Kerberos, it throws from its listener, which would end the process. */
function containParser(socket: Socket): void {
  const listeners = socket.listeners("data");
  socket.removeAllListeners("data").on("data", (chunk) => {
    try {
      for (const listener of listeners) listener(chunk);
    } catch (error) {
      socket.destroy(error as Error);
    }
  });
}

/** Starts a session on a socket that is connected, and encrypted if it is to be. */
export async function logIn(
  Driver: typeof Client,
  socket: Socket,
  settings: Settings,
  host: Host,
  startup: Startup,
): Promise<Client> {
  const { user, database, parameters } = settings;
  // `pg` expects to do the connecting, and fills whatever is left out from the environment, by rules of its own.
  const config: ClientConfig & { replication: string } = {
    stream: () => Object.assign(socket, { connect: () => process.nextTick(() => socket.emit("connect")) }),
    ssl: false,
    sslnegotiation: "postgres",
    user,
    database,
    password: () => passwordFor(settings, host),
    enableChannelBinding: socket instanceof TLSSocket && settings.channelBinding !== "disable",
    options: parameters.options,
    application_name: parameters.application_name || startup.applicationName,
    replication: startup.replication ? "database" : "false",
  };
  const client = new Driver(config);
  // A connection that breaks while idle fails its next query instead.
  client.on("error", () => undefined);
  const checkAuthentication = guardAuthentication(client, socket, settings);
  const connected = client.connect();
  containParser(socket);
  await connected;
  checkAuthentication();
  return client;
}
