import { describeProblem, type Problem, problemOf } from "../../base/index.js";
import type { Catalog, Commit } from "../../catalog/index.js";
import { policyFor } from "../model/error-policy.js";

/** Ends an attempt at a commit. The next one stops these tables, by their UUIDs, so that the others go on. */
export class TablesRefused extends Error {
  readonly problems: ReadonlyMap<string, Problem>;

  constructor(problems: ReadonlyMap<string, Problem>) {
    super(Array.from(problems.values(), describeProblem).join("\n"));
    this.problems = problems;
  }
}

/** After the catalog has turned a commit down, finds the tables that it turns down by themselves. */
export async function blameTables(catalog: Catalog, commit: Commit, error: unknown): Promise<unknown> {
  if (policyFor(error).commit !== "stop-table") return error;
  const problems = new Map<string, Problem>();
  for (const table of commit.tables ?? []) {
    await catalog.prepare({ ...commit, tables: [table] }).catch((own: unknown) => {
      if (table.uuid && policyFor(own).commit === "stop-table") problems.set(table.uuid, problemOf(own));
    });
  }
  return problems.size > 0 ? new TablesRefused(problems) : error;
}
