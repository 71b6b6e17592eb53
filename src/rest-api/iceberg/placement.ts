import { writePaths } from "../../catalog/index.js";
import type { TableUpdate, ViewUpdate } from "../../format/index.js";
import { type Caller, may } from "../access/caller.js";
import { forbidden } from "../errors.js";

export function placesIn(updates: readonly (TableUpdate | ViewUpdate)[]): string[] {
  return updates.flatMap((update) => {
    if (update.action === "set-location") return [update.location];
    return update.action === "set-properties" ? writePaths(update.updates) : [];
  });
}

/** Whoever says where a table lies gets to read, write and purge there. So a caller held to some namespaces may not. */
export function checkMayPlace(caller: Caller, places: readonly (string | undefined)[]): void {
  const place = places.find((each) => each !== undefined);
  if (place === undefined || may(caller, "write", [])) return;
  const message = `Choosing a location (${place}) needs the write role in all namespaces, which ${caller.name} lacks.`;
  throw forbidden(message);
}
