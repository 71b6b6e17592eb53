import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { LakeError, messageOf } from "../../base/index.js";
import { type Parameters, parameter } from "./url.js";

const OTHERS_ACCESS = 0o077;

export function inHome(path: string): string {
  return join(homedir(), path);
}

/** Undefined if there is no such file. */
export function readIfThere(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (cause) {
    if (/^(ENOENT|ENOTDIR)$/.test(String((cause as NodeJS.ErrnoException).code))) return undefined;
    throw new LakeError("failed", `Cannot read ${path}: ${messageOf(cause)}`, {
      fix: "Give Lake's account the right to it, or name another file.",
      cause,
    });
  }
}

/** Refuses a file that other accounts can read. With `rootMayShare`, a file of root's may be read by its group. */
export function readSecret(path: string, rootMayShare = false): string | undefined {
  const text = readIfThere(path);
  if (!text) return text;
  const { mode, uid } = statSync(path);
  const forbidden = rootMayShare && uid === 0 ? OTHERS_ACCESS & ~0o040 : OTHERS_ACCESS;
  if (process.platform === "win32" || (mode & forbidden) === 0) return text;
  throw new LakeError("failed", `${path} is not used, since other accounts have access to it.`, {
    fix: `Run chmod 600 ${path}.`,
  });
}

/** The password on the first line of a password file that matches host, port, database and user. */
export function passwordFromFile(path: string, wanted: readonly [string, string, string, string]): string | undefined {
  const unescaped = (field: string): string => field.replace(/\\(.)/g, "$1");
  for (const line of readSecret(path)?.split(/\r*\n/) ?? []) {
    const fields = Array.from(`${line}:`.matchAll(/((?:\\.|[^:])*):/g), ([, field = ""]) => field);
    const password = fields[wanted.length];
    const matches = wanted.every((value, at) => fields[at] === "*" || unescaped(fields[at] ?? "") === value);
    if (matches && password !== undefined) return unescaped(password);
  }
  return undefined;
}

/** The section of that name in the user's service file, or else in the system's. */
export function serviceParameters(service: string): Parameters {
  const { PGSERVICEFILE = inHome(".pg_service.conf"), PGSYSCONFDIR = "/etc/postgresql-common" } = process.env;
  const paths = [PGSERVICEFILE, join(PGSYSCONFDIR, "pg_service.conf")];
  for (const path of paths) {
    const lines = (readIfThere(path) ?? "").split("\n").map((line) => line.trim());
    const heading = lines.findIndex((line) => line.startsWith(`[${service}]`));
    if (heading < 0) continue;
    let parameters: Parameters = {};
    for (const [at, line] of lines.entries()) {
      if (at <= heading || line === "" || line.startsWith("#")) continue;
      if (line.startsWith("[")) break;
      const [, name, value] = /^(\w+)=(.*)$/.exec(line) ?? [];
      if (name === undefined || value === undefined)
        throw new LakeError("usage", `Line ${at + 1} of ${path} is not of the form name=value.`);
      parameters = { ...parameter(name, value), ...parameters };
    }
    return parameters;
  }
  throw new LakeError("usage", `The Postgres service ${JSON.stringify(service)} is not in ${paths.join(" or ")}.`, {
    fix: "Correct its name, or name its file with PGSERVICEFILE.",
  });
}
