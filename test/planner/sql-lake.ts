import { join } from "node:path";
import { explain, type LakeError } from "../../src/base/index.js";
import type { CatalogOptions } from "../../src/catalog/index.js";
import { formatPlan, Session, type SessionOptions } from "../../src/planner/index.js";
import { TableIO } from "../../src/writer/index.js";
import { temporaryCatalog } from "../support/catalog.js";
import { filesIn } from "../support/tables.js";

/** The kind, the message and the fix of the error that the promise must end in. */
export async function refusal(promise: Promise<unknown>): Promise<string> {
  const error = await promise.then(
    () => Promise.reject(new Error("Expected a refusal")),
    (thrown: LakeError) => thrown,
  );
  return `${error.kind}: ${explain(error)}`;
}

/** An empty lake that is gone when the test ends. */
export async function sqlLake(overrides: Partial<CatalogOptions> = {}, cacheLimitBytes = 1e9) {
  const base = await temporaryCatalog(overrides);
  const { catalog, folder, options } = base;
  const open = (more: Partial<SessionOptions> = {}) => {
    const io = new TableIO({ storage: options.storage, cacheDir: join(folder, "cache") });
    const session = new Session({
      catalog,
      io,
      fileCache: { folder: join(folder, "cache"), limitBytes: cacheLimitBytes },
      ...more,
    });
    /** Each row as its values between bars, in the query's order. */
    const ordered = async (text: string) =>
      (await session.query(text)).rows.map((row) => row.map((value) => value ?? "NULL").join("|"));
    return {
      session,
      io,
      ordered,
      sql: async (text: string) => (await ordered(text)).sort(),
      plan: async (text: string, dryRun = false) => formatPlan(await session.alter(text, { dryRun }), {}),
      refusal: (text: string) => refusal(session.query(text)),
      async text(statement: string) {
        for await (const outcome of session.execute(statement)) if (outcome.kind === "text") return outcome.text;
        throw new Error("Expected text");
      },
    };
  };
  const files = () => filesIn(join(folder, "warehouse")).filter((path) => !path.includes("/_lake_catalog/"));
  return { ...base, ...open(), open, files };
}

export type SqlLake = Awaited<ReturnType<typeof sqlLake>>;
