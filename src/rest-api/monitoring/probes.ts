import type { Catalog } from "../../catalog/index.js";
import type { HealthInfo } from "../../console/index.js";
import { demand } from "../access/caller.js";
import { ok, type Route } from "../http/route.js";
import { recent } from "./recent.js";
import type { SharedStatus } from "./status.js";

const CATALOG_LOOK = { freshMs: 1000, patienceMs: 2000 };

/** Whether the catalog's database answers a query, and is still the one that the config names. */
export function catalogProbe(catalog: Catalog): () => Promise<boolean> {
  const look = recent(() => catalog.asOwner().then(() => true), CATALOG_LOOK);
  return async () => (await look()) === true;
}

/**
 * Orchestrators and uptime checks send no credentials, so their paths tell a stranger nothing but yes or no. Only
 * `/health` depends on mirrors: a source that is down must not get the process restarted, nor take the tables from their
 * readers.
 */
export function probeRoutes(isCatalogUp: () => Promise<boolean>, status: SharedStatus): Route[] {
  const probe = (path: string, passes: () => Promise<boolean>, yes: string, no: string): Route[] =>
    (["GET", "HEAD"] as const).map((method) => ({
      method,
      path,
      access: "public",
      handle: async () => ((await passes()) ? ok({ status: yes }) : { ...ok({ status: no }), status: 503 }),
    }));
  return [
    ...probe("/healthz", async () => true, "alive", ""),
    ...probe("/readyz", isCatalogUp, "ready", "the catalog's database does not answer"),
    ...probe("/health", async () => (await status.read()).healthy, "healthy", "unhealthy"),
    {
      method: "GET",
      path: "/lake/v1/health",
      access: "read",
      async handle({ caller }) {
        // Problems name tables of any namespace.
        demand(caller, "read", []);
        const { healthy, problems } = await status.read();
        return ok({ healthy, problems } satisfies HealthInfo);
      },
    },
  ];
}
