import type { Namespace, Page, PageRequest, TableName } from "../../catalog/index.js";
import { may } from "../access/caller.js";
import { badRequest } from "../errors.js";
import { type Call, ok, queryText, type Route } from "../http/route.js";

const DEFAULT_PAGE_SIZE = 1000;
const MAX_PAGE_SIZE = 10_000;

/** The spec has a request without `pageToken` get everything, whatever its `pageSize`. */
export function pageRequest(call: Call): PageRequest {
  const [token, size] = [queryText(call, "pageToken"), queryText(call, "pageSize")];
  if (size !== undefined && !/^0*[1-9]\d*$/.test(size)) throw badRequest("pageSize must be a whole number above 0.");
  if (token === undefined) return {};
  return { token: token || undefined, size: Math.min(Number(size ?? DEFAULT_PAGE_SIZE), MAX_PAGE_SIZE) };
}

/** A caller who only passes through the namespace, on the way to one inside it, finds it empty. */
export function listing(
  path: string,
  list: (namespace: Namespace, page: PageRequest) => Promise<Page<TableName>>,
): Route {
  return {
    method: "GET",
    path,
    access: "visitor",
    async handle(call) {
      const { caller, namespace } = call;
      const page = may(caller, "read", namespace) ? await list(namespace, pageRequest(call)) : undefined;
      return ok({ identifiers: page?.items ?? [], "next-page-token": page?.nextToken ?? null });
    },
  };
}
