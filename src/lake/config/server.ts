import { z } from "zod";
import { nameParts } from "../../catalog/index.js";
import { asksForCredentials, isLoopback, isPrivateChannel, ROLES, type ServerConfig } from "../../rest-api/index.js";
import type { S3Config } from "../../storage/index.js";
import {
  duration,
  endpoint,
  folderLocation,
  integer,
  list,
  named,
  oneOf,
  parsed,
  pathFrom,
  section,
  size,
  text,
} from "./values.js";

export const DEFAULT_PORT = 8181;

/** `crm.eu` is a nested namespace, and `"a.b"` in double quotes is one level. A star is no pattern here. */
function namespaceLevels(name: string): string[] | undefined {
  return name.replace(/"[^"]*"/g, "").includes("*") ? undefined : nameParts(name);
}

const grant = {
  role: oneOf(...ROLES).describe("What the caller may do."),
  namespaces: list(parsed("a namespace, such as sales or crm.eu, with no *", namespaceLevels))
    .optional()
    .describe("Limits the role to these namespaces."),
};

/** Only such characters survive in a header. */
const token = parsed("text in printable ASCII", (value) => (/^[ -~]+$/.test(value) ? value : undefined));

const issuerUrl = parsed("an https:// URL", (value) =>
  URL.canParse(value) && isPrivateChannel(new URL(value)) ? value : undefined,
);

const hostName = parsed("a host's name, such as lake.example.com", (value) =>
  /^[\w.-]+(:\d+)?$/.test(value) ? value.toLowerCase() : undefined,
);

function distinct<T>(item: z.ZodType<T>, key: keyof T & string): z.ZodType<T[]> {
  return list(item).superRefine((items, context) => {
    const seen = new Set<unknown>();
    for (const [index, each] of items.entries()) {
      if (seen.has(each[key])) context.addIssue({ code: "custom", path: [index, key], message: "is listed twice" });
      seen.add(each[key]);
    }
  });
}

const oidcSchema = z.strictObject({
  issuer: issuerUrl.describe("The identity provider's URL."),
  audience: text.describe("What a token's aud claim must hold."),
  jwks_uri: issuerUrl.optional().describe("Where its keys are, if not by discovery."),
  grants: list(
    z.strictObject({ claims: named(text).describe("What a token must have for this grant."), ...grant }),
  ).describe("Roles, by a token's claims."),
});

export function serverSchema(folder: string) {
  return section({
    host: text.default("127.0.0.1").describe("Any but a loopback address needs credentials."),
    port: integer(0, 65_535).default(DEFAULT_PORT).describe("0 takes any free port."),
    auth: oneOf("none").optional().describe("Lets anyone in, also from the network."),
    tokens: distinct(
      z.strictObject({
        token: token.describe("The secret, best from a variable."),
        name: text.optional().describe("What logs call its holder."),
        ...grant,
      }),
      "token",
    )
      .optional()
      .describe("Bearer tokens, and their roles."),
    clients: distinct(
      z.strictObject({
        id: text.describe("The client's ID."),
        secret: text.describe("The client's secret."),
        ...grant,
      }),
      "id",
    )
      .optional()
      .describe("OAuth clients, and their roles."),
    oidc: oidcSchema.optional().describe("Takes an identity provider's tokens."),
    tls: z
      .strictObject({
        cert: pathFrom(folder).describe("The certificate chain's PEM file."),
        key: pathFrom(folder).describe("The private key's PEM file."),
      })
      .optional()
      .describe("Serves HTTPS."),
    allowed_hosts: list(hostName).optional().describe("Further names under which the server is reached."),
    allowed_locations: list(folderLocation(folder)).optional().describe("Where tables may lie besides the warehouse."),
    max_body_size: size("64kB").optional().describe("The largest request. 16MB by default."),
    sql: section({
      timeout: duration("100ms", "1h").prefault("30s").describe("How long the statements of one request may run."),
      memory: size("256MB").prefault("1GB").describe("How much memory each may take."),
      concurrency: integer(1, 64).default(2).describe("How many run at once."),
    }).describe("Limits on SQL from the console, and over HTTP."),
    s3_endpoint: endpoint.optional().describe("The address under which engines reach S3."),
    sts: section({
      role_arn: text.optional().describe("The role to assume."),
      endpoint: endpoint.optional().describe("The STS service's URL."),
      lifetime: duration("15m", "12h").prefault("1h").describe("How long the credentials last."),
    })
      .optional()
      .describe("Gives engines short-lived S3 credentials for one table."),
  }).superRefine((server, context) => {
    const complain = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
    if (server.auth && asksForCredentials(server)) {
      complain("auth", "is none, though tokens, clients or oidc are set: remove one or the other");
    }
    if (!isLoopback(server.host) && !server.auth && !asksForCredentials(server)) {
      complain("host", "would open every table to the network: add tokens, clients or oidc, or set `auth: none`");
    }
  });
}

export function serverConfig(server: z.output<ReturnType<typeof serverSchema>>, s3: S3Config = {}): ServerConfig {
  const { host, port, auth, tokens, clients, oidc, tls, sts } = server;
  return {
    ...{ host, port, auth, tokens, clients, tls },
    oidc: oidc && { issuer: oidc.issuer, audience: oidc.audience, jwksUri: oidc.jwks_uri, grants: oidc.grants },
    allowedHosts: server.allowed_hosts,
    maxBodyBytes: server.max_body_size,
    s3: { ...s3, endpoint: server.s3_endpoint ?? s3.endpoint },
    sts: sts && { roleArn: sts.role_arn, endpoint: sts.endpoint ?? s3.endpoint, lifetimeMs: sts.lifetime },
  };
}
