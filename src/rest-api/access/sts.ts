import type { Credentials, STSClient } from "@aws-sdk/client-sts";
import { LRUCache } from "lru-cache";
import { LakeError, messageOf } from "../../base/index.js";
import { joinLocation, parseLocation } from "../../storage/index.js";
import type { StsConfig } from "../config.js";
import type { Caller } from "./caller.js";

const MAX_CACHED = 10_000;
const TIMEOUT_MS = 5000;
/** What AWS allows for any role, also when the keys that assume it are themselves a role's, as on ECS and EKS. */
const CHAINED_LIFETIME_MS = 3_600_000;

export interface Scope {
  readonly folder: string;
  readonly writable: boolean;
}

export interface S3Keys {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken: string;
  readonly expiresAtMs: number;
}

function objectOf(url: string): { bucket: string; key: string } {
  const location = parseLocation(url);
  // In a policy these characters are wildcards and variables, which would reach other tables.
  if (location.kind === "s3" && location.key !== "" && !/[*?$]/.test(url)) return location;
  throw new LakeError("refused", `Lake cannot limit S3 credentials to ${url}.`, {
    fix: "Keep the table in a folder of a bucket, with no * ? or $ in its path.",
  });
}

/** The session gets only what both this policy and the role's own allow. */
function sessionPolicy({ folder, writable }: Scope, config: StsConfig): string {
  const { bucket, key } = objectOf(joinLocation(folder, ""));
  const arn = (path: string): string => `arn:${config.roleArn?.split(":")[1] || "aws"}:s3:::${path}`;
  const allow = (Action: string[], Resource: string, Condition?: object): object => {
    return { Effect: "Allow", Action, Resource, Condition };
  };
  const writing = writable ? ["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"] : [];
  const viaS3 = { StringLike: { "kms:ViaService": "s3.*" } };
  return JSON.stringify({
    Version: "2012-10-17",
    Statement: [
      allow(["s3:GetObject", ...writing], arn(`${bucket}/${key}*`)),
      allow(["s3:ListBucket"], arn(bucket), { StringLike: { "s3:prefix": `${key}*` } }),
      allow(["s3:GetBucketLocation"], arn(bucket)),
      ...(config.endpoint ? [] : [allow(["kms:Decrypt", "kms:GenerateDataKey"], "*", viaS3)]),
    ],
  });
}

/** Trades Lake's own keys, which never leave it, for short-lived ones that reach one folder. */
export class KeyVendor {
  readonly #config: StsConfig;
  readonly #region: string;
  readonly #cache = new LRUCache<string, { readonly keys: Promise<S3Keys>; staleAtMs: number }>({ max: MAX_CACHED });
  #client: STSClient | undefined;

  constructor(config: StsConfig, region: string) {
    if (!config.roleArn && !config.endpoint) {
      throw new LakeError("usage", "On AWS, server.sts needs a role_arn.", {
        fix: "Name a role that reaches the warehouse, and that Lake's own keys may assume.",
      });
    }
    this.#config = config;
    this.#region = region;
  }

  /** The keys have at least half of their lifetime left. */
  keysFor(caller: Caller, scope: Scope): Promise<S3Keys> {
    const id = JSON.stringify([caller.name, scope]);
    const cached = this.#cache.get(id);
    if (cached && Date.now() < cached.staleAtMs) return cached.keys;
    const keys = this.#assumeRole(caller, sessionPolicy(scope, this.#config));
    const entry = { keys, staleAtMs: Number.POSITIVE_INFINITY };
    this.#cache.set(id, entry);
    keys.then(
      ({ expiresAtMs }) => (entry.staleAtMs = (Date.now() + expiresAtMs) / 2),
      () => this.#cache.delete(id),
    );
    return keys;
  }

  close(): void {
    this.#client?.destroy();
  }

  async #assumeRole(caller: Caller, Policy: string): Promise<S3Keys> {
    const { roleArn, endpoint, lifetimeMs } = this.#config;
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    const { AssumeRoleCommand, STSClient } = await import("@aws-sdk/client-sts");
    const client =
      this.#client ?? new STSClient({ region: this.#region, maxAttempts: 2, ...(endpoint && { endpoint }) });
    this.#client = client;
    const assumeFor = async (durationMs: number): Promise<Credentials | undefined> => {
      const command = new AssumeRoleCommand({
        RoleArn: roleArn,
        // The store's audit log shows this name.
        RoleSessionName: `lake-${caller.name.replace(/[^\w=,.@-]/g, "-")}`.slice(0, 64),
        DurationSeconds: Math.round(durationMs / 1000),
        Policy,
      });
      return (await client.send(command, { abortSignal: AbortSignal.timeout(TIMEOUT_MS) })).Credentials;
    };
    try {
      const keys = await assumeFor(lifetimeMs).catch((error: unknown) => {
        if (lifetimeMs <= CHAINED_LIFETIME_MS || !messageOf(error).includes("DurationSeconds")) throw error;
        return assumeFor(CHAINED_LIFETIME_MS);
      });
      if (!keys?.AccessKeyId || !keys.SecretAccessKey || !keys.SessionToken || !keys.Expiration) {
        throw new Error("its answer held none");
      }
      return {
        accessKeyId: keys.AccessKeyId,
        secretAccessKey: keys.SecretAccessKey,
        sessionToken: keys.SessionToken,
        expiresAtMs: keys.Expiration.getTime(),
      };
    } catch (error) {
      // A refusal's own words may quote the signed request, so only its code is passed on.
      const { $fault, name } = error as { $fault?: string; name: string };
      const isRefusal = $fault === "client" && !name.startsWith("Throttling");
      const reason = isRefusal ? name : messageOf(error);
      throw new LakeError(isRefusal ? "failed" : "unavailable", `STS gave no S3 credentials: ${reason}.`, {
        fix: "Check server.sts, and that Lake's own keys may assume the role.",
        cause: error,
      });
    }
  }
}
