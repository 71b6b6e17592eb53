import { explain, isLakeError } from "../../base/index.js";
import { type Catalog, type StoredView, writePaths } from "../../catalog/index.js";
import { stringifyJson } from "../../format/index.js";
import { HttpError } from "../errors.js";
import { type Answer, type Call, NO_CONTENT, type Route } from "../http/route.js";
import type { Mutation } from "./idempotency.js";
import { listing } from "./paging.js";
import { NAMESPACE, nameIn, VIEW, VIEWS } from "./paths.js";
import { checkMayPlace, placesIn } from "./placement.js";
import { renaming } from "./renaming.js";
import * as requests from "./requests.js";

function viewAnswer({ metadataLocation, metadata }: StoredView): Answer {
  return { status: 200, body: stringifyJson({ "metadata-location": metadataLocation, metadata, config: {} }) };
}

/** Java's client checks a view itself, and raises this type for the same mistakes when the server finds them. */
function asIllegalArgument(error: unknown): never {
  throw isLakeError(error, "invalid") ? new HttpError(400, "IllegalArgumentException", explain(error)) : error;
}

export function viewReads(catalog: Catalog): Route[] {
  return [
    listing(VIEWS, (namespace, page) => catalog.listViews(namespace, page)),
    { method: "GET", path: VIEW, access: "read", handle: (call) => catalog.loadView(nameIn(call)).then(viewAnswer) },
    {
      method: "HEAD",
      path: VIEW,
      access: "read",
      handle: (call) => catalog.loadView(nameIn(call)).then(() => NO_CONTENT),
    },
  ];
}

export function viewChanges(catalog: Catalog): Mutation[] {
  const load = ({ namespace }: Call, name: string): Promise<Answer> =>
    catalog.loadView({ namespace, name }).then(viewAnswer);
  return [
    {
      method: "POST",
      path: VIEWS,
      access: "write",
      async handle(call) {
        const {
          name,
          schema,
          location,
          properties,
          "view-version": version,
        } = requests.bodyOf(call, requests.createView);
        checkMayPlace(call.caller, [location, ...writePaths(properties)]);
        const definition = { schema, version, location, properties };
        return viewAnswer(
          await catalog.createView({ namespace: call.namespace, name }, definition).catch(asIllegalArgument),
        );
      },
      repeat: (call) => load(call, requests.bodyOf(call, requests.createView).name),
    },
    {
      method: "POST",
      path: `${NAMESPACE}/register-view`,
      access: "write",
      async handle(call) {
        const { name, "metadata-location": location } = requests.bodyOf(call, requests.register);
        checkMayPlace(call.caller, [location]);
        return viewAnswer(await catalog.registerView({ namespace: call.namespace, name }, location));
      },
      repeat: (call) => load(call, requests.bodyOf(call, requests.register).name),
    },
    {
      method: "POST",
      path: VIEW,
      access: "write",
      async handle(call) {
        const { identifier, requirements = [], updates } = requests.bodyOf(call, requests.commitView);
        requests.checkSameName(nameIn(call), identifier);
        checkMayPlace(call.caller, placesIn(updates));
        return viewAnswer(await catalog.commitView(nameIn(call), requirements, updates).catch(asIllegalArgument));
      },
      repeat: (call) => load(call, nameIn(call).name),
    },
    {
      method: "DELETE",
      path: VIEW,
      access: "write",
      handle: (call) => catalog.dropView(nameIn(call)).then(() => NO_CONTENT),
    },
    renaming("/v1/views/rename", (from, to) => catalog.renameView(from, to)),
  ];
}
