import { explain, isLakeError } from "../../base/index.js";
import type { Catalog } from "../../catalog/index.js";
import { demand, may, maySee } from "../access/caller.js";
import { HttpError } from "../errors.js";
import { NO_CONTENT, ok, queryText, type Route, splitNamespace } from "../http/route.js";
import type { Mutation } from "./idempotency.js";
import { pageRequest } from "./paging.js";
import { NAMESPACE, NAMESPACES } from "./paths.js";
import * as requests from "./requests.js";

export function namespaceReads(catalog: Catalog): Route[] {
  return [
    {
      method: "GET",
      path: NAMESPACES,
      access: "read",
      async handle(call) {
        const parent = splitNamespace(queryText(call, "parent"));
        if (!maySee(call.caller, parent)) demand(call.caller, "read", parent);
        // A page token would give away a hidden name, so a caller who sees only some gets them all at once.
        const page = await catalog.listNamespaces(parent, may(call.caller, "read", parent) ? pageRequest(call) : {});
        const namespaces = page.items.filter((namespace) => maySee(call.caller, namespace));
        return ok({ namespaces, "next-page-token": page.nextToken ?? null });
      },
    },
    {
      method: "GET",
      path: NAMESPACE,
      access: "visitor",
      async handle({ caller, namespace }) {
        const properties = await catalog.loadNamespace(namespace);
        return ok({ namespace, properties: may(caller, "read", namespace) ? properties : {} });
      },
    },
    {
      method: "HEAD",
      path: NAMESPACE,
      access: "visitor",
      handle: ({ namespace }) => catalog.loadNamespace(namespace).then(() => NO_CONTENT),
    },
  ];
}

export function namespaceChanges(catalog: Catalog): Mutation[] {
  return [
    {
      method: "POST",
      path: NAMESPACES,
      access: "write",
      async handle(call) {
        const { namespace, properties = {} } = requests.bodyOf(call, requests.createNamespace);
        demand(call.caller, "write", namespace);
        await catalog.createNamespace(namespace, properties);
        return ok({ namespace, properties });
      },
    },
    {
      method: "POST",
      path: `${NAMESPACE}/properties`,
      access: "write",
      async handle(call) {
        const { updates = {}, removals = [] } = requests.bodyOf(call, requests.updateNamespace);
        const both = removals.find((key) => Object.hasOwn(updates, key));
        if (both !== undefined) {
          throw new HttpError(422, "UnprocessableEntityException", `The property ${both} is both set and removed.`);
        }
        return ok(await catalog.updateNamespace(call.namespace, updates, [...new Set(removals)]));
      },
    },
    {
      method: "DELETE",
      path: NAMESPACE,
      access: "write",
      async handle({ namespace }) {
        await catalog.dropNamespace(namespace).catch((error: unknown) => {
          throw isLakeError(error, "conflict")
            ? new HttpError(409, "NamespaceNotEmptyException", explain(error))
            : error;
        });
        return NO_CONTENT;
      },
    },
  ];
}
