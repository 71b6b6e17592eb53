import { workerData } from "node:worker_threads";
import { serveTasks } from "../../base/index.js";
import { mirrorTasks, type WorkerSettings } from "./tasks.js";

serveTasks(mirrorTasks(workerData as WorkerSettings));
