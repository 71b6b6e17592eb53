import { type Field, metricsOf } from "../format/index.js";
import type { TableEdit } from "./table-edit.js";
import type { LiveFile } from "./table-state.js";

/** Those of the fields that any of the files may have a value for. */
export async function populatedFields(
  edit: TableEdit,
  files: readonly LiveFile[],
  fields: readonly Field[],
): Promise<Field[]> {
  const populated: Field[] = [];
  for (const field of fields) {
    for (const live of files) {
      const allNull = metricsOf(live.file, field.id)?.nullCount === live.file.recordCount;
      if (allNull || !(field["initial-default"] !== undefined || (await edit.hasField(live, field.id)))) continue;
      populated.push(field);
      break;
    }
  }
  return populated;
}
