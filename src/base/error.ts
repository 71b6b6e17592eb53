/** What a caller can do about an error. Exit codes, HTTP statuses and retries all follow from it. */
export type ErrorKind =
  /** A mistake in the call or the config. */
  | "usage"
  /** Input that is malformed or breaks a rule. */
  | "invalid"
  | "not-found"
  | "already-exists"
  /** Another writer came first: reload and try again. */
  | "conflict"
  /** Understood, but not allowed. */
  | "refused"
  /** A service is away for now: try again later. */
  | "unavailable"
  /** A commit may or may not have happened: look before retrying or deleting. */
  | "unknown-outcome"
  /** Needs a person. */
  | "failed";

export interface ErrorDetails {
  /** What the user should do next. */
  readonly fix?: string | undefined;
  readonly cause?: unknown;
}

/** An expected failure. Its message names what went wrong and where, and never holds a secret. */
export class LakeError extends Error {
  readonly fix: string | undefined;

  constructor(
    readonly kind: ErrorKind,
    message: string,
    details: ErrorDetails = {},
  ) {
    super(message, { cause: details.cause });
    this.name = "LakeError";
    this.fix = details.fix;
  }
}

export function isLakeError(error: unknown, ...kinds: ErrorKind[]): error is LakeError {
  return error instanceof LakeError && (kinds.length === 0 || kinds.includes(error.kind));
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.message === "") return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The message, then the fix on a line of its own. */
export function explain(error: unknown): string {
  return isLakeError(error) && error.fix ? `${error.message}\n${error.fix}` : messageOf(error);
}

/** Guards what only a bug in Lake can make false. */
export function invariant(holds: unknown, what: string): asserts holds {
  if (!holds) throw new Error(`Lake has a bug: expected that ${what}`);
}
