import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { lakeUnder, OWN_NODE } from "./node.mjs";
import { findProgram, freePort, fromCondaForge, startChildServer, startThrowawayPostgres } from "./plumbing.mjs";
import { measure } from "./process.mjs";

/** Nothing in the background may start halfway through one contender's turn. */
const SETTINGS = {
  shared_buffers: "1GB",
  autovacuum: "off",
  checkpoint_timeout: "1d",
  max_wal_size: "64GB",
  full_page_writes: "off",
  max_replication_slots: 200,
};

async function startMinio(folder) {
  const program = findProgram("minio") ?? findProgram("minio", [(await fromCondaForge("minio-server")) ?? ""]);
  if (!program) throw new Error("--minio needs `minio` on PATH, or `micromamba`, with which it is installed.");
  mkdirSync(join(folder, "data", "lake"), { recursive: true });
  const [address, key, secret] = [`127.0.0.1:${await freePort()}`, "lake-bench", "lake-bench-secret"];
  const env = {
    HOME: folder,
    MINIO_BROWSER: "off",
    MINIO_UPDATE: "off",
    MINIO_ROOT_USER: key,
    MINIO_ROOT_PASSWORD: secret,
  };
  const { stop } = await startChildServer({
    program,
    args: ["server", "--quiet", "--address", address, join(folder, "data")],
    options: { env },
    folder,
    endSignal: "SIGKILL",
    isReady: async () => (await fetch(`http://${address}/minio/health/cluster`)).ok,
  });
  return { stop, endpoint: `http://${address}`, env: { AWS_ACCESS_KEY_ID: key, AWS_SECRET_ACCESS_KEY: secret } };
}

/** Gives `action` a `defer`, whose steps run in reverse when the action ends. */
export async function withCleanUp(action) {
  const undo = [];
  try {
    return await action((step) => undo.push(step));
  } finally {
    for (const step of undo.reverse()) await step();
  }
}

/** `seed` is the data folder of a server that was shut down, to start from a copy of. */
export async function startPostgres({ major, settings, seed }, defer) {
  const postgres = await startThrowawayPostgres({ major, settings: { ...SETTINGS, ...settings } });
  const clients = [];
  const disconnect = () => Promise.all(clients.splice(0).map((client) => client.end()));
  const stop = () => disconnect().then(postgres.stop);
  defer(stop);
  if (seed) {
    await postgres.halt();
    rmSync(postgres.dataFolder, { recursive: true });
    await measure("cp", ["--archive", seed, postgres.dataFolder]);
    await postgres.resume();
  }
  /** A session, as a function from SQL to the rows of its last statement. */
  const connect = async (database) => {
    const client = new pg.Client(postgres.url(database));
    await client.connect();
    clients.push(client);
    return async (text, values) => [await client.query(text, values)].flat().at(-1).rows;
  };
  const program = (name) => join(postgres.programs, name);
  return {
    connect,
    program,
    stop,
    sql: await connect(),
    url: postgres.url(),
    postmaster: Number.parseInt(readFileSync(join(postgres.dataFolder, "postmaster.pid"), "utf8"), 10),
    psql: (commands) =>
      measure(program("psql"), [
        "-XAt",
        "-v",
        "ON_ERROR_STOP=1",
        postgres.url(),
        ...commands.flatMap((c) => ["-c", c]),
      ]),
    /** Shuts the server down, and leaves a seed. */
    async saveAs(seed) {
      await disconnect();
      await postgres.halt();
      await measure("cp", ["--archive", postgres.dataFolder, seed]);
    },
  };
}

/** Gives `action` a folder and, if the flags ask, other Nodes. All are gone afterwards. */
export function withFolder(flags, action) {
  return withCleanUp(async (defer) => {
    const folder = mkdtempSync(join(tmpdir(), "lake-bench-"));
    defer(() => rmSync(folder, { recursive: true, force: true }));
    const nodes = flags.node ? [] : [OWN_NODE];
    for (const choice of flags.node ?? []) nodes.push(await lakeUnder(choice, folder));
    return action({ flags, folder, nodes, node: nodes[0], defer });
  });
}

/** As `withFolder`, with a Postgres and, if the flags ask, a MinIO. */
export function withServers(flags, action, { seed } = {}) {
  return withFolder(flags, async (place) => {
    const { folder, nodes, defer } = place;
    const postgres = await startPostgres({ major: flags.postgres, seed }, defer);
    const minio = flags.minio ? await startMinio(join(folder, "minio")) : undefined;
    if (minio) defer(minio.stop);
    const [{ server_version }] = await postgres.sql("SHOW server_version");
    const facts = [
      ...(flags.node ? [`Lake on Node ${nodes.map(({ version }) => version).join(" and ")}`] : []),
      `Postgres ${server_version.split(" ")[0]}`,
      `warehouse on ${minio ? "MinIO" : "disk"}`,
      ...(flags.memory ? [`memory: ${flags.memory}`] : []),
    ];
    return action({ ...postgres, ...place, minio, description: facts.join(", ") });
  });
}
