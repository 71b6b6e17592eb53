import { maintenanceStatus } from "../maintenance/index.js";
import { outputStatus } from "../outputs/index.js";
import { type RunningServer, startServer } from "../rest-api/index.js";
import { serverConfig } from "./config/server.js";
import type { Mirror } from "./mirror.js";
import { mirrorsOf } from "./mirrors.js";
import { type Lake, storageConfig } from "./open.js";
import { outputStatuses, outputsContext } from "./outputs.js";
import { SqlSandbox } from "./sandbox/sandbox.js";

/** `current` is what the metrics and the console report, for a process whose config can change. */
export async function serveLake(
  lake: Lake,
  port?: number,
  current: { readonly lake: Lake; readonly mirrors: readonly Mirror[] } = { lake, mirrors: mirrorsOf(lake) },
): Promise<RunningServer> {
  const { config, catalog, storage, log } = lake;
  const sql = new SqlSandbox(config);
  const server = await startServer({
    catalog,
    storage,
    statuses: async () => ({
      mirrors: await Promise.all(current.mirrors.map((each) => each.status())),
      outputs: await outputStatuses(current.lake),
      maintenance: await maintenanceStatus(catalog),
    }),
    console: { sql, mirrors: () => current.mirrors },
    log,
    subscriptions: {
      allowedHosts: config.subscriptions.allowed_hosts,
      status: (subscription) => outputStatus(outputsContext(current.lake), subscription),
    },
    config: { ...serverConfig(config.server, storageConfig(config).s3), port: port ?? config.server.port },
  });
  log.info({ url: server.url }, `The Iceberg REST catalog is at ${server.url}`);
  log.info({ url: server.url }, `The console is at ${server.url}/`);
  return { url: server.url, close: () => Promise.all([server.close(), sql.close()]).then(() => undefined) };
}
