import { workerData } from "node:worker_threads";
import { serveTasks } from "../base/index.js";
import { Cache, tableReader } from "../reader/index.js";
import { openStorage } from "../storage/index.js";
import type { PagerSettings, PageTasks } from "./page-source.js";
import { Pager } from "./pages.js";

const { storage, cacheBytes } = workerData as PagerSettings;
const pager = new Pager(tableReader(openStorage(storage), cacheBytes), new Cache(cacheBytes));

serveTasks({
  page: (request, { signal }) => pager.page(request, signal),
  parkedRow: (request) => pager.row(request, request.row, request.row.kind),
} satisfies PageTasks);
