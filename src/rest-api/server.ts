import { Authenticator } from "./access/authenticator.js";
import { consoleRoutes } from "./console/routes.js";
import type { ConsoleServices } from "./console/services.js";
import { createApp } from "./http/app.js";
import { listen, type RunningServer } from "./http/listen.js";
import type { RouteContext } from "./http/route.js";
import { tokenRoute } from "./http/token-route.js";
import { icebergRoutes } from "./iceberg/routes.js";
import { StorageAccess } from "./iceberg/storage-access.js";
import { createMetrics } from "./monitoring/metrics.js";
import { catalogProbe, probeRoutes } from "./monitoring/probes.js";
import { type LakeStatus, SharedStatus, UNKNOWN_STATUS } from "./monitoring/status.js";
import { ReaderLog } from "./reader-log.js";
import { type SubscriptionServices, subscriptionRoutes } from "./subscriptions.js";

export type { RunningServer };

export interface ServerOptions extends RouteContext {
  /** Called at most every second or two. Without it, the lake's health is unknown. */
  readonly status?: (() => Promise<LakeStatus>) | undefined;
  readonly subscriptions?: SubscriptionServices | undefined;
  /** Without them, there is no console. */
  readonly console?: ConsoleServices | undefined;
}

/** Each part of the API is a list of routes. The app puts them all behind the same access rules. */
export async function start(options: ServerOptions): Promise<RunningServer> {
  const { config, log } = options;
  const authenticator = new Authenticator(config);
  const storageAccess = new StorageAccess(config);
  const isCatalogUp = catalogProbe(options.catalog);
  const status = new SharedStatus(options.status ?? (async () => UNKNOWN_STATUS), log);
  const metrics = createMetrics(isCatalogUp, status);
  const readers = new ReaderLog(options.catalog, log);
  const routes = [
    tokenRoute(authenticator),
    ...icebergRoutes(options, storageAccess, readers),
    ...(options.console ? consoleRoutes(options, options.console, readers, status) : []),
    ...(options.subscriptions ? subscriptionRoutes(options.catalog, options.subscriptions, log) : []),
    ...probeRoutes(isCatalogUp, status),
    metrics.route,
  ];
  const { url, close } = await listen(config, log, (tls) =>
    metrics.watch(createApp({ routes, authenticator, config, log, tls })),
  );
  return { url, close: () => close().finally(() => Promise.all([storageAccess.close(), readers.close()])) };
}
