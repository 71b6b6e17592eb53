import type { LookupFunction } from "node:net";
import type { Client } from "undici";
import { childController, formatDuration, isLakeError, LakeError, messageOf } from "../base/index.js";

/** Shorter than the 5 s after which many servers close an idle connection, under a request that is on its way. */
const IDLE_MS = 2000;
const LONGEST_PAUSE_MS = 15 * 60_000;

export type HttpMethod = "GET" | "PUT" | "POST" | "DELETE";

export interface Reply {
  readonly status: number;
  /** What `Retry-After` asks for, or 0. */
  readonly retryAfterMs: number;
  /** Empty unless the client reads replies. */
  readonly body: string;
}

export interface ClientOptions {
  readonly url: string;
  /** For the whole of a request and its reply. */
  readonly timeoutMs: number;
  /** Without it, a reply's body is thrown away. */
  readonly maxReplyBytes?: number;
  readonly signal: AbortSignal;
  readonly lookup?: LookupFunction | undefined;
}

/** A receiver's answer that is no success. */
export class ReceiverError extends LakeError {
  constructor(
    message: string,
    readonly reply: Reply,
    fix?: string,
  ) {
    super("unavailable", message, { fix });
  }
}

/** The receiver will not take some row of the request, however often it is sent. */
export class RowsRefused extends ReceiverError {}

function retryAfterMs(header: string): number {
  const pauseMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Math.min(LONGEST_PAUSE_MS, pauseMs || 0);
}

function basicAuthorization({ username, password }: URL): Record<string, string> {
  const credentials = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64");
  return username || password ? { authorization: `Basic ${credentials}` } : {};
}

/** Speaks to one server, and follows no redirect. Errors name only the origin, since a path can be a secret too. */
export class HttpClient {
  readonly origin: string;
  private client: Client | undefined;

  constructor(private readonly options: ClientOptions) {
    this.origin = new URL(options.url).origin;
  }

  /** `path` goes after the client's own. A user and password in its URL are sent as basic authentication. */
  async request(method: HttpMethod, path: string, headers: Record<string, string>, body?: Buffer): Promise<Reply> {
    const { timeoutMs, maxReplyBytes, signal } = this.options;
    const url = new URL(this.options.url + path);
    const limit = childController(signal);
    const timer = setTimeout(() => limit.abort(), timeoutMs);
    try {
      this.client ??= await this.connect();
      const response = await this.client.request({
        method,
        path: url.pathname + url.search,
        headers: { "user-agent": "Lake", ...basicAuthorization(url), ...headers },
        body: body ?? null,
        signal: limit.signal,
      });
      const text = maxReplyBytes ? await response.body.text() : await response.body.dump();
      const asked = String(response.headers["retry-after"] ?? "");
      return { status: response.statusCode, retryAfterMs: retryAfterMs(asked), body: text ?? "" };
    } catch (error) {
      signal.throwIfAborted();
      if (isLakeError(error)) throw error;
      const why = limit.signal.aborted ? `no answer in ${formatDuration(timeoutMs)}` : messageOf(error).trim();
      throw new LakeError("unavailable", `Cannot reach ${this.origin}: ${why}.`);
    } finally {
      clearTimeout(timer);
      limit.abort();
    }
  }

  async close(): Promise<void> {
    await this.client?.destroy();
  }

  /** undici loads only now, so that commands which deliver nothing start quickly. */
  private async connect(): Promise<Client> {
    const { maxReplyBytes: maxResponseSize = -1, lookup } = this.options;
    const { Client } = await import("undici");
    const idle = { keepAliveTimeout: IDLE_MS, keepAliveMaxTimeout: IDLE_MS };
    return new Client(this.origin, { ...idle, maxResponseSize, connect: { ...(lookup && { lookup }) } });
  }
}

/** The text as a URL that the client can use, if it is one. */
export function httpUrl(text: string): URL | undefined {
  if (!/^https?:\/\/\S+$/i.test(text) || !URL.canParse(text)) return undefined;
  const url = new URL(text);
  try {
    basicAuthorization(url);
    return url;
  } catch {
    return undefined;
  }
}
