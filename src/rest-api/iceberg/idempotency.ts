import { createHash } from "node:crypto";
import type { Catalog } from "../../catalog/index.js";
import { badRequest, toHttpError } from "../errors.js";
import type { Answer, Call, Route } from "../http/route.js";
import { errorAnswer } from "../http/route.js";

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** A route that changes the catalog. */
export interface Mutation extends Route {
  /**
   * Answers a repeat of a request that succeeded, from the catalog's present state, as the spec allows.
   * It is for answers that must not be stored: metadata is large, and credentials are secret.
   */
  repeat?(call: Call): Promise<Answer>;
}

function idempotencyKey(call: Call): string | undefined {
  const key = call.headers["idempotency-key"];
  if (key !== undefined && !UUID.test(String(key))) throw badRequest("The header Idempotency-Key must be a UUID.");
  return key?.toString().toLowerCase();
}

function textOf(body: Answer["body"]): string | undefined {
  return typeof body === "object" ? body.map((piece) => Buffer.from(piece).toString()).join("") : body;
}

/** Makes repeats of a request with one Idempotency-Key harmless, whichever server they reach. */
export function idempotent(catalog: Catalog, { repeat, ...route }: Mutation): Route {
  async function finalAnswer(call: Call): Promise<Answer> {
    try {
      return await route.handle(call);
    } catch (error) {
      const failure = toHttpError(error);
      if (failure.status >= 500) throw error;
      return errorAnswer(failure);
    }
  }

  async function handle(call: Call): Promise<Answer> {
    const key = idempotencyKey(call);
    if (key === undefined) return route.handle(call);
    // With the caller in it, nobody gets an answer that was meant for another.
    const request = JSON.stringify([call.caller.name, route.method, call.url]);
    const fingerprint = createHash("sha256").update(request).update(call.body).digest("base64url");
    let first: Answer | undefined;
    const record = await catalog.once(key, fingerprint, async () => {
      first = await finalAnswer(call);
      const { status, body } = first;
      return JSON.stringify({ format: 1, status, body: repeat && status < 300 ? undefined : textOf(body) });
    });
    if (first) return first;
    const { status, body } = JSON.parse(record) as Answer;
    return repeat && status < 300 ? repeat(call) : { status, body };
  }

  return { ...route, handle };
}
