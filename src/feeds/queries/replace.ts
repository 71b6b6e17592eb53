import { type Batch, isNull } from "../../columns/index.js";
import { asOptional, currentSchema, type Field } from "../../format/index.js";
import { rowText } from "../../system-tables/index.js";
import type { LiveFile, TableEdit } from "../../writer/index.js";
import { among, populatedFields } from "../../writer/index.js";
import type { Evolution } from "../tables/evolution.js";
import { findEqual, withExtras } from "./matching.js";
import type { Placement } from "./placement.js";
import type { ResultShape } from "./result-shape.js";
import type { CopiedRange } from "./tasks.js";
import { ticksOf } from "./watermark.js";

/** A key that several of the edit's rows have, as in `id=7`. Looking builds the index that later refreshes use. */
export async function repeatedKey(edit: TableEdit, key: readonly Field[]): Promise<string | undefined> {
  if (key.length === 0) return undefined;
  for (const file of edit.files())
    for await (const rows of edit.scan(file, key)) {
      const { probe, length } = await findEqual(edit, rows, key, undefined, true);
      for (let match = 1; match < length; match++)
        if (probe[match] === probe[match - 1])
          return rowText(
            key.map(({ name }) => name),
            rows.columns,
            probe[match]!,
          );
    }
  return undefined;
}

/** Deletes the rows from this watermark on, and those without one. */
async function deleteFrom(
  edit: TableEdit,
  files: readonly LiveFile[],
  field: Field,
  low: bigint | undefined,
): Promise<void> {
  for (const file of files)
    for await (const { columns, positions, length } of edit.scan(file, [asOptional(field)])) {
      const ticks = ticksOf(columns[0]!);
      const rows = Array.from({ length }, (_, row) => row).filter(
        (row) => isNull(columns[0]!, row) || (low !== undefined && ticks[row]! >= low),
      );
      edit.deleteAt(
        file.file.path,
        rows.map((row) => positions[row]!),
      );
    }
}

export interface Replacement {
  readonly shape: ResultShape;
  readonly placement: Placement;
  readonly copy: CopiedRange;
  /**
   * Which rows an archive of a log spares: all that the source no longer has or, where the query has changed and so
   * cannot tell them, those that are older than any that it has.
   */
  readonly keeps: "missing" | "older" | "none";
}

/**
 * Puts a copy in place of the table's rows. What only the lake has carries over: by key, or else to a row that is equal
 * in the columns that both have. Returns whether the copy's own files went into the table.
 */
export async function replaceRows(
  evolution: Evolution,
  edit: TableEdit,
  { shape, placement, copy, keeps }: Replacement,
): Promise<boolean> {
  const old = edit.files();
  const oldFields = evolution.target.table ? currentSchema(evolution.target.table.metadata).fields : [];
  const fields = placement.targets.filter((field) => field !== undefined);
  const wasThere = (field: Field | undefined): field is Field => oldFields.some(({ id }) => id === field?.id);
  const key = shape.key.map((at) => placement.targets[at]!);
  const identity = key.length > 0 && key.every(wasThere) ? key : fields.filter(wasThere);
  const extras = identity.length > 0 ? await populatedFields(edit, old, placement.extras) : [];
  const isOld = among(old);
  let additions = copy.files;
  if (extras.length > 0 || keeps === "missing") {
    edit.addFiles(copy.files);
    const copied = edit.removeFiles((file) => !isOld(file));
    async function* extended(): AsyncIterable<Batch> {
      for (const file of copied)
        for await (const rows of edit.scan(file, fields)) {
          const matches = await findEqual(edit, rows, identity, isOld);
          edit.delete(matches);
          yield await withExtras(edit, rows, matches, extras);
        }
    }
    if (extras.length === 0) for await (const _ of extended());
    else {
      await edit.append(extended());
      additions = edit.removeFiles((file) => !isOld(file)).map(({ file }) => file);
    }
  }
  const watermark = shape.watermark && placement.targets[shape.watermark.place];
  if (keeps === "missing") await evolution.convertRows(edit);
  else if (keeps === "older" && wasThere(watermark) && watermark.type === shape.watermark?.type) {
    await deleteFrom(edit, edit.files(), watermark, copy.span?.low);
    await evolution.convertRows(edit);
  } else edit.removeFiles(() => true);
  edit.addFiles(additions);
  return extras.length === 0;
}
