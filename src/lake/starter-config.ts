import { LakeError, looksLikeSecret } from "../base/index.js";
import { Connection, listColumns, parseUrl, type TableColumns } from "../postgres/index.js";
import { postgresUrl, SOURCE_FORM } from "./config/mirrors.js";
import { DEFAULT_PORT } from "./config/server.js";

const JSON_SCHEMA = new URL("../../dist/lake.schema.json", import.meta.url);
/** For a source that could not be read. */
const SECRET_PATTERNS = ["password", "password_hash", "*_password", "*_digest", "*secret", "*_token", "*api_key"];

export interface StarterSource {
  /** What stands after `source:`. */
  readonly value: string;
  /** What the user has to export for it to work. */
  readonly variable?: "DATABASE_URL" | undefined;
}

/** A URL that holds a password stays out of the file. */
export function starterSource(url: string | undefined): StarterSource {
  if (url !== undefined && !postgresUrl(url))
    throw new LakeError("usage", "The source is not a Postgres URL.", { fix: `Give ${SOURCE_FORM}.` });
  if (url === undefined || Object.keys(parseUrl(url)).some((keyword) => keyword.endsWith("password")))
    return { value: `\${DATABASE_URL}`, variable: "DATABASE_URL" };
  return { value: quoted(url) };
}

function quoted(value: string): string {
  return JSON.stringify(value).replaceAll("${", () => "$${");
}

export function sourceTables(url: string): Promise<TableColumns[]> {
  return Connection.use(url, listColumns);
}

/** A column of the key cannot be excluded, since an update or a delete names its row by it. */
export function likelySecrets({ columns }: TableColumns): { excluded: string[]; inKey: string[] } {
  const secrets = columns.filter(({ name, type }) => looksLikeSecret(name, type));
  const named = (isKey: boolean): string[] => secrets.filter(({ inKey }) => inKey === isKey).map(({ name }) => name);
  return { excluded: named(false), inKey: named(true) };
}

function literal(name: string): string {
  return /^[^"*.!\s]+$/.test(name) ? name : `"${name.replaceAll('"', '""')}"`;
}

function excluding(from: string, columns: readonly string[]): string {
  // The config's values are trimmed, so only a star matches a space at a name's end.
  const names = columns.map((name) => quoted(name.replace(/^\s+|\s+$/g, "*")));
  return `- {from: ${quoted(from)}, exclude: [${names.join(", ")}]} # likely secrets`;
}

function secretEntries(table: TableColumns): string[] {
  const from = `${literal(table.schema)}.${literal(table.name)}`;
  const { excluded } = likelySecrets(table);
  if (excluded.length === table.columns.length) return [`- ${quoted(`!${from}`)} # nothing but likely secrets`];
  return excluded.length > 0 ? [excluding(from, excluded)] : [];
}

function tableEntries(tables: readonly TableColumns[] | undefined): string[] {
  if (!tables) return [excluding("public.*", SECRET_PATTERNS)];
  const secretsOf = (schema: string): string[] =>
    tables.filter((each) => each.schema === schema).flatMap(secretEntries);
  const others = [...new Set(tables.map(({ schema }) => schema))].filter((schema) => schema !== "public");
  const offered = others.flatMap((schema) => [`- ${quoted(`${literal(schema)}.*`)}`, ...secretsOf(schema)]);
  return ["- public.*", ...secretsOf("public"), ...offered.map((entry) => `# ${entry}`)];
}

/** A commented lake.yaml that mirrors `public` without its likely secrets, and offers the other schemas likewise. */
export function starterConfig(source: StarterSource, tables: readonly TableColumns[] | undefined): string {
  return `# yaml-language-server: $schema=${JSON_SCHEMA}
# Paths are relative to this file. \${NAME} is an environment variable.

warehouse: ./warehouse # or s3://bucket/prefix, with the AWS SDK's usual credentials
# s3: {endpoint: "http://127.0.0.1:9000", region: us-east-1, path_style: true}
catalog: ./lake.db # or postgres://…, which several servers can share

server:
  host: 127.0.0.1
  port: ${DEFAULT_PORT}

mirrors:
  app:
    source: ${source.value}
    commit_interval: 10s # the longest that a change waits
    keyless: full # a table without a key gets REPLICA IDENTITY FULL; skip leaves it out
    tables: # patterns take in future tables too
      ${tableEntries(tables).join("\n      ")}
      # - "!public.job_queue"
      # - {from: public.accounts, types: {balance: string}}
`;
}
