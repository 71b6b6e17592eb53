import { type Properties, shape } from "../../format/index.js";
import type { Namespace, TableName } from "./names.js";

export interface CatalogEntry {
  readonly kind: "table" | "view";
  readonly name: TableName;
  readonly uuid: string;
  readonly metadataLocation: string;
  /** Those that it has or has had. */
  readonly folders: readonly string[];
  /** When it was registered or recovered. A metadata file from before then is no later commit, whatever its number. */
  readonly registeredMs?: number | undefined;
}

export interface StateRow {
  readonly key: string;
  readonly value: string;
}

/** All that a catalog holds, but for leases and remembered requests. */
export interface CatalogContents {
  readonly namespaces: readonly { readonly namespace: Namespace; readonly properties: Properties }[];
  readonly entries: readonly CatalogEntry[];
  readonly state: readonly StateRow[];
}

/** When a change to a state row reaches the journal in the warehouse, from which a lost catalog is rebuilt. */
export type Durability =
  /** Before its commit returns. */
  | "at-once"
  /** The same if the commit changes a table or deletes the row. Any other change says nothing that a rebuild needs. */
  | "with-table"
  /** Within a minute, together with others. */
  | "soon"
  | "never";

const { object, listOf, mapOf, natural, oneOf, text } = shape;

export const readTableName: shape.Shape<TableName> = object({ namespace: listOf(text), name: text });

export const readContents: shape.Shape<CatalogContents> = object({
  namespaces: listOf(object({ namespace: listOf(text), properties: mapOf(text) })),
  entries: listOf(
    object(
      {
        kind: oneOf("table", "view"),
        name: readTableName,
        uuid: text,
        metadataLocation: text,
        folders: listOf(text),
      },
      { registeredMs: natural },
    ),
  ),
  state: listOf(object({ key: text, value: text })),
});
