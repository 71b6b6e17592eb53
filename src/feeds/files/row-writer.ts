import { type Column, columnOf, take } from "../../columns/index.js";
import type { Storage } from "../../storage/index.js";
import { type DataFile, DataFileWriter } from "../../writer/index.js";
import { convert } from "../tables/types.js";
import type { Destination } from "./feed-file.js";

/** Writes a file's columns as the table's: converted, stamped, and with the default, or NULL, for those that it lacks. */
export class RowWriter {
  private readonly writer: DataFileWriter;
  /** Most batches of a file are equally long, and share these. */
  private stamped: Column[] = [];

  constructor(
    storage: Storage,
    private readonly destination: Destination,
  ) {
    const { folder, spec } = destination;
    const fields = destination.fields.map((field) => ({ ...field, "initial-default": field["write-default"] }));
    this.writer = new DataFileWriter(storage, { folder, fields, spec });
  }

  write(columns: readonly Column[], length: number): Promise<void> {
    const { targets, stamps } = this.destination;
    if (length !== this.stamped[0]?.length) {
      const firstRow = new Int32Array(length);
      this.stamped = stamps.map(([field, value]) => take(columnOf(field.type, [value]), firstRow));
    }
    return this.writer.write({
      fields: [...targets, ...stamps.map(([field]) => field)],
      columns: [...columns.map((column, at) => convert(column, targets[at]!)), ...this.stamped],
      length,
    });
  }

  close(): Promise<DataFile[]> {
    return this.writer.close();
  }

  abort(): Promise<void> {
    return this.writer.abort();
  }
}
