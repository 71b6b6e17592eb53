import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { isTiny } from "./flags.mjs";
import { cached, runInstaller } from "./plumbing.mjs";

/** The newest release for which PyPI has a signed build of the extension. */
const DUCKDB = "1.5.5";

/** Prints the rows, and the seconds that each run of the query took. */
const EXTENSION = `
import importlib.resources, json, sys, time, duckdb
db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("SET enable_progress_bar = false")
for name in ("avro", "iceberg"):
    [build] = importlib.resources.files("duckdb_extension_" + name).rglob("*.duckdb_extension")
    db.load_extension(str(build))
for _ in range(int(sys.argv[2])):
    start = time.perf_counter()
    rows = db.execute(sys.argv[1]).fetchall()
print(json.dumps({"rows": [[str(value) for value in row] for row in rows], "ms": (time.perf_counter() - start) * 1000}))`;

/**
 * Gives a function that runs a query several times in a new process, and returns `rows` and the last run's `ms`. A tiny
 * run installs nothing, and goes without.
 */
export async function duckDbWithIceberg() {
  if (isTiny) return undefined;
  const environment = await cached(`duckdb-iceberg-${DUCKDB}`, async (into) => {
    const packages = ["duckdb", "duckdb-extension-avro", "duckdb-extension-iceberg"].map(
      (name) => `${name}==${DUCKDB}`,
    );
    await runInstaller("python3", ["-m", "venv", into]);
    await runInstaller(join(into, "bin/python"), ["-m", "pip", "install", "--quiet", ...packages]);
  });
  return (query, runs) =>
    JSON.parse(
      execFileSync(join(environment, "bin/python"), ["-c", EXTENSION, query, String(runs)], { encoding: "utf8" }),
    );
}
