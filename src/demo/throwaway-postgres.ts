import { execFile } from "node:child_process";
import { chownSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { type ChildServer, freePort, startChildServer } from "./child-server.js";
import { postgresPrograms, postgresUser } from "./postgres-programs.js";

const STOP_SIGNALS = { clean: "SIGINT", smart: "SIGTERM", crash: "SIGQUIT" } as const;

export interface ThrowawayOptions {
  readonly major?: number | undefined;
  /** The `bin` folder of one particular build. */
  readonly programs?: string | undefined;
  /** Makes it a physical replica of that server. */
  readonly standbyOf?: ThrowawayPostgres;
  /** Lines of postgresql.conf. */
  readonly settings?: Readonly<Record<string, string | number>>;
}

/** A server on loopback that trusts every role, with the superuser `postgres`. */
export interface ThrowawayPostgres {
  readonly port: number;
  /** The folder with `psql`, `pgbench` and `pg_recvlogical`. */
  readonly programs: string;
  readonly dataFolder: string;
  url(database?: string, user?: string): string;
  /** Stops the server and keeps its data, by a clean shutdown, by one that waits for all sessions, or as in a crash. */
  halt(how?: keyof typeof STOP_SIGNALS): Promise<void>;
  /** Starts it again after `halt`, on the same port. */
  resume(): Promise<void>;
  /** Stops the server and removes its data. */
  stop(): Promise<void>;
}

export async function startThrowawayPostgres(options: ThrowawayOptions = {}): Promise<ThrowawayPostgres> {
  const { standbyOf } = options;
  const programs = standbyOf?.programs ?? options.programs ?? (await postgresPrograms(options.major));
  const folder = mkdtempSync(join(tmpdir(), "lake-postgres-"));
  const dataFolder = join(folder, "data");
  const user = postgresUser();
  if (user) chownSync(folder, user.uid, user.gid);
  const spawning = { ...user, cwd: folder, env: { PATH: process.env.PATH, LC_ALL: "C" } };
  const port = await freePort();
  const settings = {
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: "",
    wal_level: "logical",
    fsync: "off",
    ...options.settings,
  };
  const start = (): Promise<ChildServer> =>
    startChildServer({
      program: join(programs, "postgres"),
      args: ["-D", dataFolder, ...Object.entries(settings).flatMap(([name, value]) => ["-c", `${name}=${value}`])],
      options: spawning,
      folder,
      endSignal: "SIGQUIT",
      isReady: async () => /^(ready|standby)/m.test(readFileSync(join(dataFolder, "postmaster.pid"), "utf8")),
    });
  const removeFolder = (): void => rmSync(folder, { recursive: true, force: true, maxRetries: 3 });

  let server: ChildServer;
  try {
    const [program, ...args] = standbyOf
      ? ["pg_basebackup", "-d", standbyOf.url(), "--write-recovery-conf", "--checkpoint=fast"]
      : ["initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C"];
    await promisify(execFile)(join(programs, program), ["-D", dataFolder, "--no-sync", ...args], spawning);
    server = await start();
  } catch (error) {
    removeFolder();
    throw error;
  }
  return {
    port,
    programs,
    dataFolder,
    url: (database = "postgres", role = "postgres") => `postgres://${role}@127.0.0.1:${port}/${database}`,
    halt: (how = "clean") => server.stop(STOP_SIGNALS[how]),
    async resume() {
      server = await start();
    },
    async stop() {
      await server.stop();
      removeFolder();
    },
  };
}
