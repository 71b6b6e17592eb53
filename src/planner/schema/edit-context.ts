import type { Schema } from "../../format/index.js";

export interface EditContext {
  /** The table's name, for messages. */
  readonly table: string;
  readonly schema: Schema;
  readonly lastColumnId: number;
  /** The action's DEFAULT, as Iceberg writes a value in JSON. */
  readonly defaultValue?: unknown;
  /** Whether rows written before a column was added can take its default from metadata, as in format 3. */
  readonly initialDefaults: boolean;
  /** The columns that a mirror fills. */
  readonly mirroredIds?: readonly (number | undefined)[] | undefined;
}
