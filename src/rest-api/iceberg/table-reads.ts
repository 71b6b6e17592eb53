import { displayName } from "../../catalog/index.js";
import { shape } from "../../format/index.js";
import { NO_CONTENT, ok, queryText, type Route, type RouteContext } from "../http/route.js";
import type { ReaderLog } from "../readers/reader-log.js";
import { listing } from "./paging.js";
import { nameIn, TABLE, TABLES } from "./paths.js";
import { bodyOf, reportMetrics } from "./requests.js";
import { sharedLoads } from "./shared-loads.js";
import type { StorageAccess } from "./storage-access.js";
import { tableAnswer } from "./table-answer.js";

const MAX_REPORT_BYTES = 1024 * 1024;
const readSnapshots = shape.oneOf("all", "refs");

export function tableReads({ catalog, log }: RouteContext, access: StorageAccess, readers: ReaderLog): Route[] {
  const load = sharedLoads(catalog);
  const credentials: Route = {
    method: "GET",
    path: `${TABLE}/credentials`,
    access: "read",
    async handle(call) {
      const granted = await access.forTable(call, await catalog.loadTable(nameIn(call)));
      return ok({ "storage-credentials": granted["storage-credentials"] ?? [] });
    },
  };
  return [
    listing(TABLES, (namespace, page) => catalog.listTables(namespace, page)),
    {
      method: "GET",
      path: TABLE,
      access: "read",
      async handle(call) {
        const snapshots = readSnapshots(queryText(call, "snapshots") ?? "all", "The query's snapshots");
        const table = await load(nameIn(call));
        readers.note(table, call);
        const ifNoneMatch = call.headers["if-none-match"];
        return tableAnswer(table, { snapshots, ifNoneMatch, access: await access.forTable(call, table) });
      },
    },
    {
      method: "HEAD",
      path: TABLE,
      access: "read",
      handle: (call) => catalog.loadTable(nameIn(call)).then(() => NO_CONTENT),
    },
    {
      method: "POST",
      path: `${TABLE}/metrics`,
      access: "read",
      maxBodyBytes: MAX_REPORT_BYTES,
      async handle(call) {
        const report = bodyOf(call, reportMetrics);
        const table = displayName((await catalog.loadTable(nameIn(call))).name);
        // The filter of a scan holds users' values, so it stays out of the log.
        const fields = { table, caller: call.caller.name, type: report["report-type"], metrics: report.metrics };
        log.debug(fields, `${fields.caller} sent a ${fields.type} on ${table}.`);
        return NO_CONTENT;
      },
    },
    ...(access.vendsCredentials ? [credentials] : []),
  ];
}
