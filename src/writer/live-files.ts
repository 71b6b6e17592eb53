import { type Field, metricsOf } from "../format/index.js";
import type { LiveFile } from "./snapshot-state.js";
import type { TableEdit } from "./table-edit.js";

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

export function among(files: readonly Pick<LiveFile, "file">[]): (live: LiveFile) => boolean {
  const paths = new Set(files.map(({ file }) => file.path));
  return ({ file }) => paths.has(file.path);
}
