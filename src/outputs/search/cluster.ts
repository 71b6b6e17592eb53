import { LakeError } from "../../base/index.js";
import type { SearchConfig } from "../config.js";
import { HttpClient, type HttpMethod, ReceiverError, type Reply, RowsRefused } from "../http-client.js";
import type { IndexCheckpoint } from "../state.js";

const TIMEOUT_MS = 90_000;
const MAX_REPLY_BYTES = 32 * 1024 * 1024;
/** A table may have 1,600 columns, and each takes up to four fields. */
const MAX_FIELDS = 20_000;

interface Fault {
  readonly type?: string;
  readonly reason?: string;
}

type Listing<T> = Readonly<Record<string, T>>;

interface Item {
  readonly status: number;
  readonly error?: Fault;
}

interface IndexStats {
  readonly uuid: string;
  readonly shards: Listing<{ routing: { primary: boolean }; seq_no?: { max_seq_no: number } }[]>;
}

export interface IndexDescription {
  readonly aliases?: Listing<unknown>;
  /** A write to a missing index makes one too, but without Lake's mark. */
  readonly mappings?: { readonly _meta?: { readonly lake?: { index: string; columns: Listing<string> } } };
}

/** These speak of the caller's rights, the index or the cluster's load, and not of the document. */
const PASSING_STATUSES = [401, 403, 404, 408, 429, 502, 503, 504];

function isAboutDocument({ status, error }: Item): boolean {
  return !PASSING_STATUSES.includes(status) && error?.type !== "index_closed_exception";
}

/** The few calls that Lake makes, which OpenSearch and Elasticsearch answer alike. */
export class Cluster {
  private readonly client: HttpClient;
  private readonly authorization: Record<string, string>;

  constructor({ url, apiKey }: SearchConfig, signal: AbortSignal) {
    this.client = new HttpClient({ url, timeoutMs: TIMEOUT_MS, maxReplyBytes: MAX_REPLY_BYTES, signal });
    this.authorization = apiKey ? { authorization: `ApiKey ${apiKey}` } : {};
  }

  async describe(pattern: string): Promise<Listing<IndexDescription>> {
    const path = `/${pattern}/_mapping?filter_path=*.mappings._meta.lake`;
    const mapped = (await this.call<Listing<IndexDescription>>("GET", path, undefined, "missing")) ?? {};
    const aliased = await this.aliases(`/${pattern}/_alias`);
    return Object.fromEntries(Object.entries(aliased).map(([index, each]) => [index, { ...each, ...mapped[index] }]));
  }

  /** By index. A shard that has no primary just now leaves a hole. */
  async checkpoints(pattern: string): Promise<Map<string, IndexCheckpoint>> {
    const parts = ["uuid", "shards.*.routing.primary", "shards.*.seq_no.max_seq_no"].map((part) => `indices.*.${part}`);
    const path = `/${pattern}/_stats/docs?level=shards&filter_path=${parts}`;
    const stats = await this.call<{ indices?: Listing<IndexStats> }>("GET", path, undefined, "missing");
    const checkpoints = new Map<string, IndexCheckpoint>();
    for (const [index, { uuid, shards }] of Object.entries(stats?.indices ?? {})) {
      const seqNos: number[] = [];
      for (const [shard, copies] of Object.entries(shards))
        for (const { routing, seq_no } of copies)
          if (routing.primary && seq_no) seqNos[Number(shard)] = seq_no.max_seq_no;
      checkpoints.set(index, { uuid, seqNos });
    }
    return checkpoints;
  }

  async createIndex(index: string, mappings: object): Promise<void> {
    const settings = { "index.mapping.total_fields.limit": MAX_FIELDS };
    await this.call("PUT", `/${index}`, { settings, mappings }, "existing");
  }

  async putMapping(index: string, mapping: object): Promise<void> {
    await this.call("PUT", `/${index}/_mapping`, mapping, "missing");
  }

  /** False if the index holds a later version of some document, which only another writer can have put there. */
  async bulk(index: string, lines: string): Promise<boolean> {
    // The reason for refusing a document quotes its values, so only the type is asked for.
    const path = `/${index}/_bulk?filter_path=errors,items.*.status,items.*.error.type`;
    const reply = await this.send("POST", path, "application/x-ndjson", lines);
    const { origin } = this.client;
    if (reply.status === 413) throw new RowsRefused(`${origin} answered 413.`, reply);
    const { items = [] } = this.parse<{ items?: Listing<Item>[] }>(reply, `a write to ${index}`);
    const failed = items.flatMap((item) => Object.values(item)).filter(({ error }) => error);
    const types = new Set(failed.map(({ error }) => error?.type));
    if (types.has("version_conflict_engine_exception") || types.has("index_not_found_exception")) return false;
    if (failed.length === 0) return true;
    const Failure = failed.every(isAboutDocument) ? RowsRefused : ReceiverError;
    throw new Failure(`${origin} refused documents for ${index}: ${[...types].join(", ")}.`, reply);
  }

  /** In one step: the name leads to the index alone, its former name no longer does, and the table's other indexes go. */
  async publish(index: string, name: string, former: string | undefined, pattern: string): Promise<void> {
    await this.call("POST", `/${index}/_refresh`);
    const family = await this.aliases(`/${pattern}/_alias`);
    const holders = Object.keys(await this.aliases(`/_alias/${name}`)).filter((holder) => !(holder in family));
    const hasFormer = former !== undefined && former !== name && former in (family[index]?.aliases ?? {});
    const actions = [
      ...holders.map((holder) => ({ remove: { index: holder, alias: name } })),
      ...(hasFormer ? [{ remove: { index, alias: former } }] : []),
      { add: { index, alias: name } },
      ...Object.keys(family).flatMap((other) => (other === index ? [] : [{ remove_index: { index: other } }])),
    ];
    await this.call("POST", "/_aliases", { actions });
  }

  /** One by one, since a cluster may refuse to delete by pattern. */
  async deleteIndexes(pattern: string): Promise<void> {
    for (const index of Object.keys(await this.aliases(`/${pattern}/_alias`)))
      await this.call("DELETE", `/${index}`, undefined, "missing");
  }

  close(): Promise<void> {
    return this.client.close();
  }

  private async aliases(path: string): Promise<Listing<{ aliases: Listing<unknown> }>> {
    return (await this.call("GET", path, undefined, "missing")) ?? {};
  }

  private async call<T>(
    method: HttpMethod,
    path: string,
    body?: object,
    allowed?: "missing" | "existing",
  ): Promise<T | undefined> {
    const reply = await this.send(method, path, "application/json", body && JSON.stringify(body));
    if (allowed === "missing" && reply.status === 404) return undefined;
    if (allowed === "existing" && reply.body.includes("resource_already_exists_exception")) return undefined;
    return this.parse(reply, `${method} ${path.split("?")[0]}`);
  }

  private send(method: HttpMethod, path: string, type: string, body: string | undefined): Promise<Reply> {
    const headers = { ...this.authorization, accept: "application/json", "content-type": type };
    return this.client.request(method, path, headers, body === undefined ? undefined : Buffer.from(body));
  }

  private parse<T>(reply: Reply, what: string): T {
    const { status } = reply;
    const subject = `${this.client.origin} answered ${status} to ${what}`;
    if (status === 401 || status === 403)
      throw new ReceiverError(
        `${subject}.`,
        reply,
        "Check the user in search.url or search.api_key, its rights, and the cluster's disk.",
      );
    let answer: (T & { error?: Fault }) | undefined;
    try {
      answer = JSON.parse(reply.body);
    } catch {
      // Reported below: a proxy's error page, or another kind of server.
    }
    if (status >= 300) {
      const { type, reason } = answer?.error ?? {};
      throw new ReceiverError(`${subject}${type ? `: ${type}: ${String(reason).slice(0, 300)}` : ""}.`, reply);
    }
    if (typeof answer === "object" && answer !== null) return answer;
    throw new LakeError("failed", `${subject}, but not with JSON.`, {
      fix: "Check that search.url names OpenSearch or Elasticsearch.",
    });
  }
}
