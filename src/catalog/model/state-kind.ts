import { isLakeError, LakeError } from "../../base/index.js";
import { shape } from "../../format/index.js";
import type { StateChange } from "./commit.js";
import type { StateRow } from "./contents.js";

/** Text by key, which commits with the tables. Go through a StateKind to read or change a row's value. */
export interface StateStore {
  readState(key: string): Promise<string | undefined>;
  /** Ordered by key, in one consistent read. */
  listState(prefix: string): Promise<StateRow[]>;
}

/** A row that only a later release can read. */
export class NewerFormatError extends LakeError {
  constructor(key: string) {
    super("failed", `The catalog's row ${key} was written by a later release of Lake.`, { fix: "Upgrade Lake." });
  }
}

const readFormat = shape.object({}, { format: shape.natural });

/**
 * One kind of row in the catalog's state: a JSON object, with the version of its schema in the member `format`. A row
 * without that is of format 1. The shape checks each row that is read, and takes those of all earlier formats too.
 */
export class StateKind<T extends object> {
  constructor(
    private readonly format: number,
    private readonly validate: shape.Shape<T>,
  ) {}

  /** For a commit's `state`. With `undefined`, the row is deleted. */
  change(key: string, value: T | undefined): StateChange {
    return value ? this.row(key, value) : { key, value: undefined };
  }

  row(key: string, value: T): StateRow {
    return { key, value: JSON.stringify({ ...value, format: this.format }) };
  }

  async read(store: StateStore, key: string): Promise<T | undefined> {
    const value = await store.readState(key);
    return value === undefined ? undefined : this.parse({ key, value });
  }

  /** By the rest of their keys, in order. */
  async list(store: StateStore, prefix: string): Promise<Map<string, T>> {
    const rows = await store.listState(prefix);
    return new Map(rows.map((row) => [row.key.slice(prefix.length), this.parse(row)]));
  }

  parse({ key, value }: StateRow): T {
    try {
      const { format = 1, ...row } = readFormat(JSON.parse(value), "$");
      if (format > this.format) throw new NewerFormatError(key);
      return this.validate(row, "$");
    } catch (error) {
      if (error instanceof NewerFormatError) throw error;
      // Both kinds of message would quote the value, which may be a secret.
      const why = isLakeError(error) ? error.message.replace(/, not .*/s, "") : "it is not JSON";
      throw new LakeError("failed", `The catalog's row ${key} is damaged: ${why}.`, {
        fix: "Get the catalog back with `lake rebuild` or `lake restore`.",
      });
    }
  }
}

/** Deletes every row whose key starts so, of whatever kind. */
export async function stateRemoval(store: StateStore, prefix: string): Promise<StateChange[]> {
  return (await store.listState(prefix)).map(({ key }) => ({ key, value: undefined }));
}
