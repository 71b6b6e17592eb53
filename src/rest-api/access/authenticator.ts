import type { Socket } from "node:net";
import { decodeJwt, errors } from "jose";
import { asksForCredentials, type ServerConfig } from "../config.js";
import { forbidden, HttpError } from "../errors.js";
import type { Caller } from "./caller.js";
import { ISSUER, OAuthClients, TOKEN_LIFETIME_S } from "./clients.js";
import { GuessLimit } from "./guesses.js";
import { isFromOwnAccount } from "./local-account.js";
import { OidcIssuer } from "./oidc.js";
import { digestOf } from "./secrets.js";

const ANYONE: Caller = { name: "anyone", grants: [{ role: "admin" }] };
const ONLY_OWN_ACCOUNT =
  "This server lets in only programs that it can tell to be of its own account. To let others in, set server.tokens or server.oidc in lake.yaml, or server.auth to none.";

function unauthorized(message: string): HttpError {
  return new HttpError(401, "NotAuthorizedException", message);
}

function issuerOf(token: string): string | undefined {
  try {
    return decodeJwt(token).iss;
  } catch {
    return undefined;
  }
}

/** Turns credentials into a caller, by each means that the config allows. */
export class Authenticator {
  readonly #config: ServerConfig;
  readonly #byTokenDigest: ReadonlyMap<string, Caller>;
  readonly #clients: OAuthClients;
  readonly #oidc: OidcIssuer | undefined;
  readonly #guesses = new GuessLimit();

  constructor(config: ServerConfig) {
    this.#config = config;
    this.#byTokenDigest = new Map(
      config.tokens?.map(({ token, name, ...grant }, index) => [
        digestOf(token),
        { name: `token ${name ?? index + 1}`, grants: [grant] },
      ]),
    );
    this.#clients = new OAuthClients(config.clients ?? []);
    this.#oidc = config.oidc && new OidcIssuer(config.oidc);
  }

  async identify(authorization: string | undefined, socket: Socket): Promise<Caller> {
    if (!asksForCredentials(this.#config)) {
      if (this.#config.auth === "none" || (await isFromOwnAccount(socket))) return ANYONE;
      throw forbidden(ONLY_OWN_ACCOUNT);
    }
    const address = socket.remoteAddress ?? "";
    const token = /^Bearer +(\S.*)$/i.exec(authorization ?? "")?.[1];
    if (!token) throw unauthorized("This server needs a token. Send it in the header Authorization: Bearer TOKEN.");
    const listed = this.#byTokenDigest.get(digestOf(token));
    const issuer = listed ? undefined : issuerOf(token);
    const caller =
      this.#oidc && issuer === this.#config.oidc?.issuer
        ? await explainRefusal(this.#oidc.verify(token))
        : this.#guesses.admit(address, token, issuer === ISSUER ? await this.#verifyOwn(token) : listed);
    if (!caller) throw unauthorized("This server does not know the token.");
    return caller;
  }

  /** Undefined for a wrong ID or secret. */
  async issueToken(
    id: string,
    secret: string,
    address: string,
  ): Promise<{ token: string; lifetimeS: number } | undefined> {
    if (!this.#guesses.admit(address, `${id}:${secret}`, this.#clients.identify(id, secret))) return undefined;
    return { token: await this.#clients.issue(id), lifetimeS: TOKEN_LIFETIME_S };
  }

  /** A wrong signature counts as a guess at the client's secret. Expiry is checked only after the signature. */
  #verifyOwn(token: string): Promise<Caller | undefined> {
    return this.#clients.verify(token).catch((error: unknown) => {
      if (error instanceof errors.JWTExpired) throw unauthorized("The token has expired. Ask for a new one.");
      return undefined;
    });
  }
}

function explainRefusal(verification: Promise<Caller>): Promise<Caller> {
  return verification.catch((error: unknown) => {
    if (error instanceof errors.JWTExpired) throw unauthorized("The token has expired. Ask for a new one.");
    throw error instanceof errors.JOSEError ? unauthorized(`The token is not valid: ${error.message}.`) : error;
  });
}
