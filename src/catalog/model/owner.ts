import { LakeError } from "../../base/index.js";
import { shape } from "../../format/index.js";

/** Where a catalog's database is. This is what a copy of it does not share. */
export interface Place {
  /** For people. */
  readonly label: string;
  /** Two places that share a mark are one. Each mark outlasts another kind of change, such as a new host name. */
  readonly marks: readonly string[];
  /** For SQLite. */
  readonly file?: { readonly host: string; readonly path: string } | undefined;
}

/** The catalog that a warehouse belongs to. */
export interface Owner extends Place {
  /** Made with the catalog, and anew when it is restored or rebuilt. */
  readonly token: string;
  /** When it took the lake over from another catalog, or 0. */
  readonly sinceMs: number;
}

/** The warehouse is not this catalog's. Trying again does not help. */
export class NotOwnerError extends LakeError {
  constructor(message: string, fix: string) {
    super("refused", message, { fix });
  }
}

const { object, listOf, natural, text } = shape;

export const readOwner: shape.Shape<Owner> = object(
  { token: text, sinceMs: natural, label: text, marks: listOf(text) },
  { file: object({ host: text, path: text }) },
);
