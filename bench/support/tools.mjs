// What the peers need, installed on first use into the tools folder. A folder is named for its list of packages.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { cached, findProgram, runInstaller } from "./plumbing.mjs";

function install(name, listFile, steps) {
  const digest = createHash("sha256").update(readFileSync(listFile)).digest("hex").slice(0, 8);
  return cached(`${name}-${digest}`, (into) => steps(into, fileURLToPath(listFile)));
}

function need(program) {
  if (findProgram(program)) return program;
  throw new Error(`A contender needs \`${program}\` on PATH. Install it, or choose others with --contenders.`);
}

/** A Python that has the packages of a requirements.txt. */
export async function pythonWith(requirements) {
  const folder = await install("bench-python", requirements, async (into, file) => {
    await runInstaller(need("python3"), ["-m", "venv", into]);
    await runInstaller(join(into, "bin/python"), ["-m", "pip", "install", "--quiet", "--requirement", file]);
  });
  return join(folder, "bin/python");
}

/** A folder with the jars that a pom.xml depends on. */
export function jarsOf(pom) {
  return install("bench-jars", pom, (into, file) =>
    runInstaller(need("mvn"), ["-B", "-q", "-f", file, "dependency:copy-dependencies", `-DoutputDirectory=${into}`]),
  );
}
