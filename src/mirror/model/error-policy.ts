import { type ErrorKind, isLakeError } from "../../base/index.js";

/** What happens after an error, by where it was met. Each error carries its own fix for the operator. */
interface Policy {
  /** In applying one table's changes. A copy goes around what cannot be applied. */
  readonly apply: "copy-table" | "end-commit";
  /** In committing a batch. */
  readonly commit: "apply-again" | "stop-table" | "end-session";
  /** In copying one table. */
  readonly copy: "copy-again" | "stop-table" | "end-session";
  /** Once it has ended a session. What does not pass by itself is retried only in a mirror that has worked before. */
  readonly session: "passes" | "needs-person";
}

const POLICIES: Readonly<Record<ErrorKind | "bug", Policy>> = {
  // Another writer came first, such as a compaction or a migration.
  conflict: { apply: "end-commit", commit: "apply-again", copy: "copy-again", session: "passes" },
  // That writer may also have expired the snapshot that the batch began with.
  "not-found": { apply: "end-commit", commit: "apply-again", copy: "stop-table", session: "needs-person" },
  // A service that is away concerns all tables. The next session reads back what was committed.
  unavailable: { apply: "end-commit", commit: "end-session", copy: "end-session", session: "passes" },
  "unknown-outcome": { apply: "end-commit", commit: "end-session", copy: "end-session", session: "passes" },
  invalid: { apply: "copy-table", commit: "stop-table", copy: "stop-table", session: "needs-person" },
  refused: { apply: "end-commit", commit: "stop-table", copy: "stop-table", session: "needs-person" },
  "already-exists": { apply: "end-commit", commit: "apply-again", copy: "stop-table", session: "needs-person" },
  usage: { apply: "end-commit", commit: "end-session", copy: "stop-table", session: "needs-person" },
  failed: { apply: "end-commit", commit: "end-session", copy: "stop-table", session: "needs-person" },
  bug: { apply: "copy-table", commit: "stop-table", copy: "stop-table", session: "needs-person" },
};

export function policyFor(error: unknown): Policy {
  return POLICIES[isLakeError(error) ? error.kind : "bug"];
}
