import { randomBytes } from "node:crypto";
import { LakeError, parseDurationMs, suggestion } from "../../base/index.js";
import { type Catalog, StateKind } from "../../catalog/index.js";
import { shape } from "../../format/index.js";
import {
  BATCH_ROWS,
  DEFAULT_RETENTION_MS,
  INITIAL_ROWS,
  type OutputConfig,
  type OutputsContext,
  type WebhookConfig,
} from "../config.js";
import { startingState } from "../starting-point.js";
import { OutputState } from "../state.js";
import { isTablePattern, PATTERN_FORM } from "../table-filter.js";
import { EVENT_FILTERS } from "./events.js";
import { isSecret, newSecret, SECRET_FORM } from "./signature.js";
import { guardUrl } from "./url-guard.js";

const PREFIX = "subscription/";
const MAX_SUBSCRIPTIONS = 100;
const MEMBERS = ["url", "secret", "tables", "events", "initial_rows", "batch_rows", "retention"];

/** A webhook that was made through the API. It holds its secrets: show only what `publicFacts` gives. */
export interface Subscription extends WebhookConfig {
  readonly createdMs: number;
}

/** Unlike the usual shapes, this never quotes the value. */
function secretive(expected: string, isValid: (text: string) => boolean): shape.Shape<string> {
  return (value, path) => {
    if (typeof value === "string" && isValid(value)) return value;
    throw new LakeError("invalid", `${path} must be ${expected}`);
  };
}

function some<T>(item: shape.Shape<T>): shape.Shape<readonly T[]> {
  return (value, path) => {
    const items = shape.listOf(item)(value, path);
    if (items.length === 0) throw new LakeError("invalid", `${path} must list at least one entry`);
    return items;
  };
}

const url = secretive("a URL", () => true);
const secret = secretive(SECRET_FORM, isSecret);
const isRetention = (text: string): boolean =>
  (parseDurationMs(text) ?? 0) >= 1000 && parseDurationMs(text)! <= 90 * 864e5;

const request = shape.object(
  { url },
  {
    secret,
    tables: some(secretive(PATTERN_FORM, isTablePattern)),
    events: some(shape.oneOf(...EVENT_FILTERS)),
    initial_rows: shape.oneOf(...INITIAL_ROWS),
    batch_rows: shape.integer(1, BATCH_ROWS.most),
    retention: secretive("a duration with a unit (s, m, h, d), from 1s to 90d", isRetention),
  },
);

function checkMembers(body: unknown, members: readonly string[]): void {
  if (!shape.isObject(body)) throw new LakeError("invalid", "The body must be a JSON object.");
  const unknown = Object.keys(body).find((key) => !members.includes(key));
  if (unknown === undefined) return;
  throw new LakeError(
    "invalid",
    `The body has an unknown member${/^[a-z_]{1,20}$/i.test(unknown) ? ` ${unknown}` : ""}.`,
    {
      fix: suggestion(unknown, members) ?? `Its members are ${members.join(", ")}.`,
    },
  );
}

const SUBSCRIPTION = new StateKind<Subscription>(
  1,
  shape.object({
    kind: shape.oneOf("webhook"),
    id: shape.text,
    createdMs: shape.number,
    url: shape.text,
    secrets: shape.listOf(shape.text),
    tables: shape.listOf(shape.text),
    events: shape.listOf(shape.text),
    initialRows: shape.oneOf(...INITIAL_ROWS),
    batchRows: shape.natural,
    retentionMs: shape.number,
    isGuarded: shape.boolean,
  }),
);

/** The path of a URL often serves as a password, so only the origin is shown. */
export function publicFacts(subscription: Subscription): object {
  const { id, tables, events, initialRows, batchRows, retentionMs, createdMs } = subscription;
  const terms = {
    tables,
    events,
    initial_rows: initialRows,
    batch_rows: batchRows,
    retention: `${retentionMs / 1000}s`,
  };
  return { id, origin: new URL(subscription.url).origin, ...terms, created_at: new Date(createdMs).toISOString() };
}

/** Kept in the catalog, where whichever process delivers finds them. */
export class Subscriptions {
  constructor(private readonly catalog: Catalog) {}

  async list(): Promise<Subscription[]> {
    const rows = await SUBSCRIPTION.list(this.catalog, PREFIX);
    return [...rows.values()].sort((a, b) => a.createdMs - b.createdMs);
  }

  async get(id: string): Promise<Subscription> {
    const subscription = await SUBSCRIPTION.read(this.catalog, PREFIX + id);
    if (!subscription) throw new LakeError("not-found", "There is no subscription with this ID.");
    return subscription;
  }

  /** Takes a request's parsed JSON. Every commit after this returns will be delivered. */
  async create(body: unknown, allowedHosts: readonly string[]): Promise<Subscription> {
    checkMembers(body, MEMBERS);
    const asked = request(body, "body");
    guardUrl(asked.url, allowedHosts);
    if ((await this.list()).length >= MAX_SUBSCRIPTIONS)
      throw new LakeError("invalid", `There are ${MAX_SUBSCRIPTIONS} subscriptions already.`, { fix: "Delete one." });
    const subscription: Subscription = {
      kind: "webhook",
      id: `sub_${randomBytes(10).toString("hex")}`,
      createdMs: Date.now(),
      url: asked.url,
      secrets: [asked.secret ?? newSecret()],
      tables: asked.tables ?? ["*.*"],
      events: asked.events ?? ["*"],
      initialRows: asked.initial_rows ?? "new_tables",
      batchRows: asked.batch_rows ?? BATCH_ROWS.usual,
      retentionMs: asked.retention ? parseDurationMs(asked.retention)! : DEFAULT_RETENTION_MS,
      isGuarded: true,
    };
    const row = SUBSCRIPTION.change(PREFIX + subscription.id, subscription);
    await new OutputState(this.catalog, subscription.id).write([
      row,
      ...(await startingState(this.catalog, subscription)),
    ]);
    return subscription;
  }

  /** Gives it a new secret, in first place. The one before goes on signing too, until the next change. */
  async changeSecret(id: string, body: unknown): Promise<Subscription> {
    checkMembers(body, ["secret"]);
    const given = shape.object({}, { secret })(body, "body").secret ?? newSecret();
    const old = await this.get(id);
    const changed = { ...old, secrets: [...new Set([given, old.secrets[0]!])] };
    await new OutputState(this.catalog, id).write([SUBSCRIPTION.change(PREFIX + id, changed)]);
    return changed;
  }

  /** Keeps the backlog, and ends a stop by 410 Gone, also where the URL is the same. */
  async changeUrl(id: string, body: unknown, allowedHosts: readonly string[]): Promise<Subscription> {
    checkMembers(body, ["url"]);
    const given = shape.object({ url }, {})(body, "body").url;
    guardUrl(given, allowedHosts);
    const changed = { ...(await this.get(id)), url: given };
    const state = new OutputState(this.catalog, id);
    await state.write([SUBSCRIPTION.change(PREFIX + id, changed), state.disabledChange(undefined)]);
    return changed;
  }

  async remove(id: string): Promise<void> {
    await this.get(id);
    const state = new OutputState(this.catalog, id);
    await state.write([SUBSCRIPTION.change(PREFIX + id, undefined), ...(await state.removal())]);
  }
}

export async function allOutputs(context: Pick<OutputsContext, "catalog" | "configured">): Promise<OutputConfig[]> {
  return [...context.configured, ...(await new Subscriptions(context.catalog).list())];
}
