import { createRemoteJWKSet, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { z } from "zod";
import { LakeError, messageOf } from "../../base/index.js";
import type { OidcConfig } from "../config.js";
import type { Caller } from "./caller.js";
import { isPrivateChannel } from "./sites.js";

const ALGORITHMS = ["RS", "PS", "ES"].flatMap((family) => [256, 384, 512].map((bits) => family + bits)).concat("EdDSA");
const FETCH_TIMEOUT_MS = 5000;
const RETRY_DISCOVERY_MS = 5000;
const CLOCK_TOLERANCE_S = 30;

const discoveryDocument = z.object({ issuer: z.string(), jwks_uri: z.url() });

/** A name is tried whole first, since many are URLs, and then as a path such as `realm_access.roles`. */
function claimAt(payload: JWTPayload, name: string): unknown {
  if (Object.hasOwn(payload, name)) return payload[name];
  return name.split(".").reduce<unknown>((value, key) => {
    const isOwn = typeof value === "object" && value !== null && Object.hasOwn(value, key);
    return isOwn ? (value as Record<string, unknown>)[key] : undefined;
  }, payload);
}

function hasClaim(payload: JWTPayload, name: string, wanted: string): boolean {
  const claim = claimAt(payload, name);
  const isScopeList = typeof claim === "string" && (name === "scope" || name === "scp");
  const values: unknown[] = isScopeList ? claim.split(" ") : [claim].flat();
  return values.some((value) => value !== undefined && typeof value !== "object" && String(value) === wanted);
}

/** Cognito's access tokens have no `aud`, and name the app that they were issued to instead. */
function audiencesOf({ aud, client_id, token_use }: JWTPayload): unknown[] {
  return [aud ?? (token_use === "access" ? client_id : undefined)].flat();
}

/** Checks the tokens of one issuer. It is first asked for its keys when a token comes, so it may be down at the start. */
export class OidcIssuer {
  readonly #config: OidcConfig;
  #keys: Promise<JWTVerifyGetKey> | undefined;

  constructor(config: OidcConfig) {
    this.#config = config;
  }

  async verify(token: string): Promise<Caller> {
    const { issuer, audience, grants } = this.#config;
    const { payload } = await jwtVerify(token, this.#findKey, {
      issuer,
      algorithms: ALGORITHMS,
      requiredClaims: ["exp", "sub"],
      clockTolerance: CLOCK_TOLERANCE_S,
    });
    if (!audiencesOf(payload).includes(audience))
      throw new errors.JWTClaimValidationFailed('unexpected "aud" claim value', payload, "aud");
    return {
      name: `subject ${payload.sub}`,
      grants: grants.filter(({ claims }) => [...claims].every((claim) => hasClaim(payload, ...claim))),
    };
  }

  readonly #findKey: JWTVerifyGetKey = async (header, token) => {
    try {
      this.#keys ??= this.#discover().catch((error: unknown) => {
        setTimeout(() => (this.#keys = undefined), RETRY_DISCOVERY_MS).unref();
        throw error;
      });
      return await (await this.#keys)(header, token);
    } catch (error) {
      if (error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys) throw error;
      throw new LakeError("unavailable", `Cannot get the keys of ${this.#config.issuer}: ${messageOf(error)}.`, {
        fix: "Check server.oidc.issuer, and that this server can reach it.",
        cause: error,
      });
    }
  };

  async #discover(): Promise<JWTVerifyGetKey> {
    const address = new URL(this.#config.jwksUri ?? (await this.#askForKeysAddress()));
    if (!isPrivateChannel(address)) throw new Error(`${address} does not use https`);
    return createRemoteJWKSet(address, { timeoutDuration: FETCH_TIMEOUT_MS });
  }

  async #askForKeysAddress(): Promise<string> {
    const { issuer } = this.#config;
    const response = await fetch(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`, {
      redirect: "error",
      signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
    });
    if (!response.ok) throw new Error(`discovery answered ${response.status}`);
    const document = discoveryDocument.safeParse(await response.json()).data;
    if (!document) throw new Error("its discovery document lacks issuer or jwks_uri");
    if (document.issuer !== issuer) throw new Error(`it calls itself ${document.issuer}`);
    return document.jwks_uri;
  }
}
