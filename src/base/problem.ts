import { isLakeError, messageOf } from "./error.js";

/** One reason why something is unhealthy. Whatever has none is healthy. */
export interface Problem {
  /** The table that it concerns, if only one. */
  readonly table?: string | undefined;
  readonly cause: string;
  /** What a person can do about it. */
  readonly fix?: string | undefined;
}

export function problemOf(error: unknown): Problem {
  return { cause: messageOf(error), fix: isLakeError(error) ? error.fix : undefined };
}

/** The cause, then the fix on a line of its own. */
export function describeProblem({ table, cause, fix }: Problem): string {
  return `${table ? `${table}: ` : ""}${cause}${fix ? `\n${fix}` : ""}`;
}
