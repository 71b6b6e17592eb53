import { join } from "node:path";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { displayName } from "../../src/catalog/index.js";
import { maintenanceOf, openLake, openSql, parseConfig } from "../../src/lake/index.js";
import { startOutputs } from "../../src/lake/outputs.js";
import { maintainTable } from "../../src/maintenance/index.js";
import { temporaryFolder } from "../support/tables.js";

/** A lake in this process, written to by SQL, which ends with the test. */
export async function lakeWith(keys: object) {
  const text = stringify({ keep_snapshots: "0s", grace_period: "0s", restore_points: false, ...keys });
  const logged: string[] = [];
  const note = (fields: object, message: string) => void logged.push(`${message} ${JSON.stringify(fields)}`);
  const log = { debug: note, info: note, warn: note, error: note };
  const lake = await openLake(parseConfig(text, join(temporaryFolder(), "lake.yaml")), log);
  onTestFinished(() => lake.close());
  const { signal } = new AbortController();
  const session = await openSql(lake);
  return {
    lake,
    logged,
    sql: (statements: string) => session.query(statements),
    /** As `lake sync` does, and it rejects like that. */
    flush: async () => (await startOutputs(lake, () => [], { signal, until: "caught-up" })).close(),
    async deliver() {
      const outputs = await startOutputs(lake, () => [], { signal, until: "stopped" });
      onTestFinished(() => outputs.close());
    },
    async maintain(name: string) {
      const entry = (await lake.catalog.allTables()).find((each) => displayName(each.name) === name)!;
      await maintainTable(await maintenanceOf(lake, signal), entry);
    },
  };
}
