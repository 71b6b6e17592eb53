import { HttpError } from "../errors.js";
import type { Caller } from "./caller.js";
import { digestOf } from "./secrets.js";

const MAX_GUESSES = 100;
const WINDOW_MS = 60_000;
const MAX_ADDRESSES = 1000;

interface Visitor {
  windowEndsAtMs: number;
  readonly guesses: Set<string>;
  /** Callers come from the config, so there are few. */
  readonly known: Set<Caller>;
}

/**
 * Slows the guessing of tokens and secrets. Only different wrong ones count, and callers that an address has already
 * been let in as go on, so that neither a stale token nor a guesser locks out the others behind the same proxy.
 */
export class GuessLimit {
  readonly #visitors = new Map<string, Visitor>();

  /** Hands back the caller that the secret stood for, if any. Past the limit, right and wrong get the same refusal. */
  admit(address: string, secret: string, caller: Caller | undefined): Caller | undefined {
    const visitor = this.#visitor(address);
    if (caller && visitor.known.has(caller)) return caller;
    if (Date.now() >= visitor.windowEndsAtMs) {
      visitor.windowEndsAtMs = Date.now() + WINDOW_MS;
      visitor.guesses.clear();
    }
    if (visitor.guesses.size >= MAX_GUESSES) {
      throw new HttpError(429, "SlowDownException", `Too many wrong credentials came from ${address}. Wait a minute.`);
    }
    if (caller) visitor.known.add(caller);
    else visitor.guesses.add(digestOf(secret));
    return caller;
  }

  #visitor(address: string): Visitor {
    let visitor = this.#visitors.get(address);
    if (!visitor) {
      if (this.#visitors.size >= MAX_ADDRESSES) this.#visitors.delete(this.#visitors.keys().next().value!);
      visitor = { windowEndsAtMs: 0, guesses: new Set(), known: new Set() };
      this.#visitors.set(address, visitor);
    }
    return visitor;
  }
}
