import type { Log } from "../base/index.js";
import type { Catalog } from "../catalog/index.js";
import { parseJson } from "../format/index.js";
import { type OutputStatus, publicFacts, type Subscription, Subscriptions } from "../outputs/index.js";
import { demand } from "./access/caller.js";
import { badRequest } from "./errors.js";
import { type Answer, type Call, NO_CONTENT, ok, type Route } from "./http/route.js";

const PATH = "/lake/v1/subscriptions";
const MAX_BODY_BYTES = 64 * 1024;

export interface SubscriptionServices {
  /** Hosts that subscriptions may name although they are private, or speak plain HTTP. */
  readonly allowedHosts: readonly string[];
  status(subscription: Subscription): Promise<OutputStatus>;
}

/** The parser's own message would quote the body, which holds secrets. */
function bodyOf({ body }: Call): unknown {
  try {
    return body.length === 0 ? {} : parseJson(new TextDecoder("utf-8", { fatal: true }).decode(body));
  } catch {
    throw badRequest("The body is not valid JSON in UTF-8.");
  }
}

/** A subscription can name any table, so it takes an admin of the whole lake. */
function route(method: Route["method"], path: string, handle: (call: Call, id: string) => Promise<Answer>): Route {
  return {
    method,
    path: PATH + path,
    access: "admin",
    maxBodyBytes: MAX_BODY_BYTES,
    async handle(call) {
      demand(call.caller, "admin", []);
      return handle(call, call.params.id ?? "");
    },
  };
}

export function subscriptionRoutes(catalog: Catalog, services: SubscriptionServices, log: Log): Route[] {
  const subscriptions = new Subscriptions(catalog);
  const record = ({ caller }: Call, what: string, id: string): void =>
    log.info({ output: id, caller: caller.name }, `The subscription ${id} was ${what} by ${caller.name}.`);
  const withSecret = (subscription: Subscription): Answer =>
    ok({ ...publicFacts(subscription), secret: subscription.secrets[0] });
  return [
    route("GET", "", async () => ok({ subscriptions: (await subscriptions.list()).map(publicFacts) })),
    route("POST", "", async (call) => {
      const subscription = await subscriptions.create(bodyOf(call), services.allowedHosts);
      record(call, "created", subscription.id);
      return { ...withSecret(subscription), status: 201, headers: { location: `${PATH}/${subscription.id}` } };
    }),
    route("GET", "/{id}", async (_, id) => {
      const subscription = await subscriptions.get(id);
      const status = await services.status(subscription);
      return ok({
        ...publicFacts(subscription),
        state: status.state,
        healthy: status.healthy,
        problems: status.problems,
        backlog_commits: status.backlogCommits,
        backlog_seconds: status.backlogSeconds,
        parked_rows: status.parkedRows,
        warnings: status.warnings,
        last_error: status.lastError ?? null,
      });
    }),
    route("POST", "/{id}/secret", async (call, id) => {
      const subscription = await subscriptions.changeSecret(id, bodyOf(call));
      record(call, "given a new secret", subscription.id);
      return withSecret(subscription);
    }),
    route("POST", "/{id}/url", async (call, id) => {
      const subscription = await subscriptions.changeUrl(id, bodyOf(call), services.allowedHosts);
      record(call, "given a new URL", subscription.id);
      return ok(publicFacts(subscription));
    }),
    route("DELETE", "/{id}", async (call, id) => {
      await subscriptions.remove(id);
      record(call, "deleted", id);
      return NO_CONTENT;
    }),
  ];
}
