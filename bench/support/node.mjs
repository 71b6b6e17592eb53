// Lake under another Node. Of its dependencies, only better-sqlite3 is built for one version of Node.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { refuse } from "./flags.mjs";
import { cached, fromCondaForge, runInstaller } from "./plumbing.mjs";

const REPOSITORY = fileURLToPath(new URL("../..", import.meta.url));
const SQLITE = "node_modules/better-sqlite3";
const CLI = "dist/cli/main.js";

export const OWN_NODE = { program: process.execPath, version: process.versions.node, cli: join(REPOSITORY, CLI) };

async function programOf(choice) {
  if (!/^\d+$/.test(choice)) return resolve(choice);
  if (OWN_NODE.version.startsWith(`${choice}.`)) return OWN_NODE.program;
  const folder = await fromCondaForge(`nodejs=${choice}`);
  return folder ? join(folder, "node") : refuse(`--node ${choice} needs \`micromamba\`. Or give the path of a node.`);
}

function sqliteFor(program, abi) {
  const { version } = JSON.parse(readFileSync(join(REPOSITORY, SQLITE, "package.json"), "utf8"));
  const prefix = dirname(dirname(program));
  const env = [`PATH=${dirname(program)}${delimiter}${process.env.PATH}`];
  if (existsSync(join(prefix, "include/node/node.h"))) env.push(`npm_config_nodedir=${prefix}`);
  return cached(`better-sqlite3-${version}-abi-${abi}`, (into) =>
    runInstaller("env", [...env, "npm", "install", "--prefix", into, `better-sqlite3@${version}`]),
  );
}

/** For a major version or a program's path: a copy of the build in `folder`, which finds a SQLite of its own first. */
export async function lakeUnder(choice, folder) {
  const program = await programOf(choice);
  if (program === OWN_NODE.program) return OWN_NODE;
  if (!existsSync(program)) refuse(`--node takes a major version or a program, and there is no ${program}.`);
  const { node: version, modules } = JSON.parse(execFileSync(program, ["-p", "JSON.stringify(process.versions)"]));
  const outer = mkdtempSync(join(folder, "node-"));
  const inner = join(outer, "lake");
  mkdirSync(join(inner, "node_modules"), { recursive: true });
  symlinkSync(join(REPOSITORY, "node_modules"), join(outer, "node_modules"));
  symlinkSync(join(await sqliteFor(program, modules), SQLITE), join(inner, SQLITE));
  for (const name of ["dist", "package.json"]) cpSync(join(REPOSITORY, name), join(inner, name), { recursive: true });
  return { program, version, cli: join(inner, CLI) };
}
