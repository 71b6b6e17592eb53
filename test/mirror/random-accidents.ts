import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { TestMirror } from "../support/mirror.js";
import type { TestPostgres } from "../support/postgres.js";

export interface Scene {
  readonly server: TestPostgres;
  readonly mirror: TestMirror;
  /** Commits some random transactions, and holds status against the lake after each. */
  work(): Promise<void>;
  /** Takes note that the server has been away, and may have lost its last transactions. */
  reconnect(): Promise<void>;
}

const run = promisify(execFile);

async function alterPublication({ mirror }: Scene, clause: string) {
  await mirror.db.sql(`ALTER PUBLICATION ${(await mirror.status()).slot} ${clause}`);
}

async function setStandbyNames({ mirror }: Scene, names: string) {
  await mirror.db.sql(`ALTER SYSTEM SET synchronous_standby_names = '${names}'`);
  await mirror.db.sql("SELECT pg_reload_conf()");
}

/** What happens to real databases. After each, the lake must become equal again with no further help. */
export const ACCIDENTS: Record<string, (scene: Scene) => Promise<void>> = {
  async "Lake is killed"({ mirror, work }) {
    await mirror.cli.kill();
    await work();
    await mirror.cli.start();
  },

  async "the publication is narrowed, and put right"(scene) {
    await alterPublication(scene, "SET (publish = 'insert')");
    await scene.work();
    // Lake may be making it anew.
    await alterPublication(scene, "SET (publish = 'insert, update, delete, truncate')").catch(() => undefined);
  },

  "a table leaves the publication": (scene) => alterPublication(scene, "DROP TABLE public.total"),

  async "the publication is dropped"({ mirror }) {
    await mirror.db.sql(`DROP PUBLICATION ${(await mirror.status()).slot}`);
  },

  async "the WAL sender freezes"({ mirror, work }) {
    const [{ pid }] = await mirror.db.sql("SELECT pid FROM pg_stat_replication");
    process.kill(pid, "SIGSTOP");
    await work().finally(() => process.kill(pid, "SIGCONT"));
  },

  async "any standby is synchronous"(scene) {
    await setStandbyNames(scene, "*");
    await scene.work();
    await scene.mirror.wait();
    await setStandbyNames(scene, "");
  },

  async "a byte that is not UTF-8 passes through"({ mirror, work }) {
    await mirror.db.sql("INSERT INTO notes VALUES (1, E'caf\\xe9')");
    await mirror.db.sql("DELETE FROM notes");
    await work();
  },

  async "a dump is restored over the source"({ server, mirror, reconnect }) {
    const [dump, { url }] = [join(mirror.cli.folder, "night.dump"), mirror.db];
    await run(join(server.programs, "pg_dump"), ["-f", dump, url]);
    // The dump's own --clean cannot drop a partition's key.
    const clean = `DROP PUBLICATION ${(await mirror.status()).slot}; DROP SCHEMA _lake, churn CASCADE; DROP TABLE total, entries, notes;
      DROP FUNCTION cast_back`;
    await run(join(server.programs, "psql"), ["-X", "-v", "ON_ERROR_STOP=1", "-c", clean, "-f", dump, url]);
    await reconnect();
  },

  async "the source's disk goes back to a snapshot"({ server, mirror, work, reconnect }) {
    const snapshot = `${server.dataFolder}.snapshot`;
    await server.halt();
    await run("cp", ["-a", server.dataFolder, snapshot]);
    await server.resume();
    await reconnect();
    await work();
    await mirror.wait();
    await server.halt("crash");
    rmSync(server.dataFolder, { recursive: true });
    await run("mv", [snapshot, server.dataFolder]);
    await server.resume();
    await reconnect();
    await mirror.db.sql("SELECT pg_switch_wal()");
    await work();
    await mirror.cli.call("resync");
  },

  async "the catalog is lost"({ mirror, work }) {
    await mirror.cli.kill();
    await work();
    await mirror.lake.close();
    for (const suffix of ["", "-wal", "-shm"]) rmSync(join(mirror.cli.folder, `lake.db${suffix}`), { force: true });
    await mirror.cli.call("rebuild");
    await mirror.reopen();
    await mirror.cli.start();
  },
};
