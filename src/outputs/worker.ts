import { workerData } from "node:worker_threads";
import { serveTasks } from "../base/index.js";
import { tableReader } from "../reader/index.js";
import { openStorage, type StorageConfig } from "../storage/index.js";
import type { PageTasks } from "./page-source.js";
import { Pager } from "./pages.js";

const pager = new Pager(tableReader(openStorage(workerData as StorageConfig)));

serveTasks({
  page: (request, { signal }) => pager.page(request, signal),
  heldRow: (request) => pager.row(request, request.row, request.row.kind),
} satisfies PageTasks);
