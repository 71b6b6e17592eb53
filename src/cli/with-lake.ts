import { createLog, type Lake, loadConfig, openLake, openLakeToRecover } from "../lake/index.js";
import type { GlobalOptions } from "./invocation.js";

async function using<T>(open: typeof openLake, options: GlobalOptions, action: (lake: Lake) => Promise<T>): Promise<T> {
  const log = createLog({ format: options.logFormat, level: options.logLevel });
  const lake = await open(await loadConfig(options.config), log);
  try {
    return await action(lake);
  } finally {
    await lake.close();
  }
}

export function withLake<T>(options: GlobalOptions, action: (lake: Lake) => Promise<T>): Promise<T> {
  return using(openLake, options, action);
}

export function withLakeToRecover<T>(options: GlobalOptions, action: (lake: Lake) => Promise<T>): Promise<T> {
  return using(openLakeToRecover, options, action);
}
