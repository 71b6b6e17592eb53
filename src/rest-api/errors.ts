import { type ErrorKind, explain, isLakeError } from "../base/index.js";
import { DamagedError, MissingError } from "../catalog/index.js";

/** `type` is the name of the exception that Iceberg's clients raise for it. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    readonly type: string,
    message: string,
  ) {
    super(message);
  }
}

export function badRequest(message: string): HttpError {
  return new HttpError(400, "BadRequestException", message);
}

export function forbidden(message: string): HttpError {
  return new HttpError(403, "ForbiddenException", message);
}

const BY_KIND: Record<ErrorKind, readonly [number, string]> = {
  usage: [400, "BadRequestException"],
  invalid: [400, "BadRequestException"],
  "not-found": [404, "NotFoundException"],
  "already-exists": [409, "AlreadyExistsException"],
  conflict: [409, "CommitFailedException"],
  refused: [403, "ForbiddenException"],
  unavailable: [503, "ServiceUnavailableException"],
  "unknown-outcome": [500, "CommitStateUnknownException"],
  failed: [500, "ServiceFailureException"],
};

const BY_MISSING: Record<MissingError["what"], string> = {
  namespace: "NoSuchNamespaceException",
  table: "NoSuchTableException",
  view: "NoSuchViewException",
};

export function toHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof MissingError) return new HttpError(404, BY_MISSING[error.what], explain(error));
  if (error instanceof DamagedError && error.missingFile) {
    // The first words are the reference server's, which Apache's compatibility kit looks for.
    return new HttpError(
      404,
      "NotFoundException",
      `Failed to open input stream for file: ${error.missingFile}. ${explain(error)}`,
    );
  }
  if (isLakeError(error)) return new HttpError(...BY_KIND[error.kind], explain(error));
  return new HttpError(500, "ServiceFailureException", "Lake failed unexpectedly. The server's log has the details.");
}
