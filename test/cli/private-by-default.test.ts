import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { looksLikeSecret } from "../../src/base/index.js";
import { TestLake } from "../support/lake.js";
import { startPostgres, type TestPostgres } from "../support/postgres.js";

let postgres: TestPostgres;
let umask: number;

beforeAll(async () => {
  postgres = await startPostgres();
  umask = process.umask(0o022);
});

afterAll(async () => {
  process.umask(umask);
  await postgres.stop();
});

function newLake() {
  const lake = new TestLake({});
  onTestFinished(() => lake.dispose());
  const shell = (command: string) => execFileSync("sh", ["-c", command], { cwd: lake.folder, encoding: "utf8" });
  return { lake, shell };
}

test("lake init excludes likely secrets but no key, and all that the lake then makes is private", async () => {
  const database = await postgres.createDatabase();
  await database.sql(`
    CREATE TABLE "my.users" (id int PRIMARY KEY, "passwordHash" text, "\${api} key " text, password_set_at timestamptz);
    CREATE TABLE sessions (token text NOT NULL, day int, otp_secret text) PARTITION BY LIST (day);
    CREATE TABLE sessions_1 PARTITION OF sessions (PRIMARY KEY (token)) DEFAULT;
    CREATE TABLE vault (secret text);
    CREATE UNLOGGED TABLE scratch (password text);
    CREATE SCHEMA auth; CREATE TABLE auth.users (id int PRIMARY KEY, encrypted_password text);
    INSERT INTO "my.users" VALUES (1, 'a', 'b', NULL); INSERT INTO sessions VALUES ('c', 1, 'd')`);
  const { lake, shell } = newLake();
  const call = (...words: string[]) => lake.call(...words, "--config", "inner/lake.yaml");
  const said = await call("init", database.url);
  expect(said).toMatch(/excludes.*users.passwordHash.*sessions.otp_secret.*vault.secret.*a key.*sessions.token\n/s);
  expect(readFileSync(join(lake.folder, "inner/lake.yaml"), "utf8")).toContain(
    '# - "auth.*"\n      # - {from: "auth.users", exclude: ["encrypted_password"]}',
  );

  await call("sync");
  expect(await call("sql", "--format", "csv", 'SELECT * FROM "my.users", sessions')).toMatch(
    /^id,password_set_at,token,day\r?\n1,,c,1\s*$/,
  );
  await call("backup", "inner/saved");
  expect(shell("find inner -perm /077")).toBe("");
  expect(shell("ls -A inner")).toMatch(/^(?=.*\.lake)(?=.*lake\.db)(?=.*saved)(?=.*warehouse)/s);
  expect(readFileSync(join(lake.folder, "inner/lake.yaml"), "utf8")).toContain('- "!public.vault"');
});

test("a lake that others could read is put right, and one that is shared with a group stays so", async () => {
  const { lake, shell } = newLake();
  await lake.call("sql", "CREATE TABLE a AS SELECT 1 AS id");
  shell("mkdir -p .lake; chmod -R go+rX warehouse lake.db .lake");
  expect((await lake.attempt("sql", "SELECT * FROM a")).stderr).toMatch(/Only this account can read/);
  expect(shell("find warehouse lake.db .lake -maxdepth 0 -perm /077")).toBe("");

  await lake.call("backup", "saved");
  shell("chmod -R go+rX saved");
  await lake.call("backup", "saved");
  expect(shell("find saved -maxdepth 0 -perm /077")).toBe("");

  shell("chmod -R g+rX,o= warehouse; find warehouse -type d -exec chmod g+s {} +");
  await lake.call("sql", "CREATE TABLE b AS SELECT * FROM a");
  expect(shell("find warehouse ! -perm -g+r -o -perm /007")).toBe("");
});

test("a folder that everyone uses keeps its rights", async () => {
  const { lake } = newLake();
  const cache = join(lake.folder, ".lake");
  mkdirSync(cache);
  chmodSync(cache, 0o1777);
  await lake.call("sql", "SELECT 1");
  expect(statSync(cache).mode & 0o7777).toBe(0o1777);
});

test("a secret is told from a fact about one, and from a word that only contains its name", () => {
  const secrets = "password PasswordHash encrypted_password passwd api_key APIKey resetToken client_secret private_key";
  const others =
    "secretary passenger tokenizer token_type has_password password_changed_at secret_id public_key basalt";
  expect(secrets.split(" ").filter((name) => !looksLikeSecret(name, "character varying(60)"))).toEqual([]);
  expect(others.split(" ").filter((name) => looksLikeSecret(name, "text"))).toEqual([]);
  expect(["uuid", "boolean", "numeric(4,1)"].map((type) => looksLikeSecret("token", type))).toEqual([
    true,
    false,
    false,
  ]);
});

test("a number is a secret only if its name says that the secret is made of digits", () => {
  const names = ["ssn", "card_number", "cvv", "tokens", "input_token", "otp_attempts"];
  expect(names.filter((name) => looksLikeSecret(name, "bigint"))).toEqual(["ssn", "card_number", "cvv"]);
});
