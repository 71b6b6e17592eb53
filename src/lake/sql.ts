import { join } from "node:path";
import { lend } from "../base/index.js";
import type { Session, SessionOptions } from "../planner/index.js";
import type { Lake } from "./open.js";

export type SqlOptions = Pick<SessionOptions, "branch" | "access" | "memoryBytes" | "spillBytes" | "threads">;

/** Loads DuckDB on first use. The session needs no closing, and works for as long as the lake is open. */
export async function openSql({ catalog, storage, config }: Lake, options: SqlOptions = {}): Promise<Session> {
  const [{ Session }, { TableIO }] = await Promise.all([import("../planner/index.js"), import("../writer/index.js")]);
  const io = new TableIO({ storage, cacheDir: config.cache, memoryBytes: lend("commandCache", config.memory) });
  const fileCache = { folder: join(config.cache, "sql"), limitBytes: config.sql_cache };
  return new Session({ ...options, catalog, io, fileCache });
}
