import { randomUUID } from "node:crypto";
import { mkdir, open, rm } from "node:fs/promises";
import { join } from "node:path";
import type { SchemaElement } from "hyparquet";
import { type Column, formatValue, valueAt } from "../../columns/index.js";
import { childFields, type Field, type PrimitiveType, type Type, withChildFields } from "../../format/index.js";
import { type ByteSource, openParquet } from "../../parquet/index.js";
import type { Storage } from "../../storage/index.js";
import type { DataFile } from "../../writer/index.js";
import type { FeedFile } from "./feed-file.js";
import type { InputFile } from "./input.js";
import { type Conversion, conversionsOf } from "./parquet-types.js";
import { RowWriter } from "./row-writer.js";

/**
 * Parquet is read from its end, so a gzipped file is first unpacked: into one with no name, which no kill leaves
 * behind.
 */
async function randomAccess(input: InputFile, scratchDir: string): Promise<ByteSource & { close(): Promise<void> }> {
  const { name } = input;
  if (!input.isGzipped)
    return {
      name,
      sizeBytes: input.storedBytes,
      read: (offset, length) => input.readStored(offset, length),
      close: async () => undefined,
    };
  await mkdir(scratchDir, { recursive: true, mode: 0o700 });
  const path = join(scratchDir, `${randomUUID()}.parquet`);
  const file = await open(path, "wx+", 0o600);
  try {
    await rm(path);
    for await (const chunk of input.content()) await file.appendFile(chunk);
    const read = async (offset: number, length: number): Promise<Uint8Array> => {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafeSlow(length), 0, length, offset);
      return buffer.subarray(0, bytesRead);
    };
    return { name, sizeBytes: (await file.stat()).size, read, close: () => file.close() };
  } catch (error) {
    await file.close();
    throw error;
  }
}

function withLeaves({ id, type }: Pick<Field, "id" | "type">, typeOf: (id: number) => PrimitiveType | undefined): Type {
  if (typeof type === "string") return typeOf(id) ?? type;
  return withChildFields(
    type,
    childFields(type).map((child) => ({ ...child, type: withLeaves(child, typeOf) })),
  );
}

/** The leaves whose types Iceberg lacks. Each takes the first of its conversions that no value has failed. */
class Conversions {
  private readonly byId = new Map<number, { readonly element: SchemaElement; left: readonly Conversion[] }>();
  readonly notes = new Set<string>();
  hasFailed = false;

  /** Whether the leaf has any, and so must be read as it is stored. */
  readonly claim = (element: SchemaElement, id: number): boolean => {
    const left = conversionsOf(element);
    if (left.length > 0) this.byId.set(id, { element, left });
    return left.length > 0;
  };

  stored(field: Field): Field {
    return {
      ...field,
      type: withLeaves(field, (id) => (this.byId.get(id)?.element.type === "INT96" ? "fixed[12]" : undefined)),
    };
  }

  typeOf(field: Field): Type {
    return withLeaves(field, (id) => this.byId.get(id)?.left[0]?.type);
  }

  /** After a failure, the result is of no use. */
  apply(column: Column, field: Field, name = field.name): Column {
    const leaf = this.byId.get(field.id);
    if (!leaf) {
      const children = childFields(field.type).map((child, at) => this.apply(column.children[at]!, child, name));
      return { ...column, type: this.typeOf(field), children };
    }
    const converted = leaf.left[0]!.apply(column);
    if (converted) return converted;
    leaf.left = leaf.left.slice(1);
    this.notes.add(`the column ${name} is read as ${leaf.left[0]!.type}, because ${leaf.left[0]!.because}.`);
    this.hasFailed = true;
    return column;
  }
}

export async function openParquetFile(input: InputFile, storage: Storage, scratchDir: string): Promise<FeedFile> {
  const source = await randomAccess(input, scratchDir);
  const conversions = new Conversions();
  const parquet = await openParquet(source, { byPosition: true, asStored: conversions.claim }).catch(
    async (error: unknown) => {
      await source.close();
      throw error;
    },
  );
  const fields = parquet.describe().map((field) => conversions.stored(field));
  const read = fields.filter(({ type }) => type !== "unknown");
  let sample: string[] | undefined;
  return {
    async firstRows(wanted) {
      if (sample) return sample;
      sample = [];
      for (const [index, { rowCount }] of parquet.rowGroups.entries()) {
        const rows = new Int32Array(Math.min(rowCount, wanted - sample.length)).map((_, row) => row);
        const columns = rows.length > 0 ? await parquet.readRowGroup(index, read, rows) : [];
        for (const row of rows)
          sample.push(
            JSON.stringify(
              columns.map((column, at) => [read[at]!.name, formatValue(column!.type, valueAt(column!, row))]),
            ),
          );
      }
      return sample;
    },
    columns: async () =>
      fields.map((field) => ({ name: field.name, type: read.includes(field) ? conversions.typeOf(field) : undefined })),
    async write(destination) {
      const targets = destination.targets.filter((_, at) => read.includes(fields[at]!));
      const writer = new RowWriter(storage, { ...destination, targets });
      let files: DataFile[] | undefined;
      conversions.hasFailed = false;
      try {
        for (const [index, { rowCount }] of parquet.rowGroups.entries()) {
          const stored = await parquet.readRowGroup(index, read);
          const columns = read.map((field, at) => conversions.apply(stored[at]!, field));
          if (conversions.hasFailed) return undefined;
          await writer.write(columns, rowCount);
        }
        files = await writer.close();
        return files;
      } finally {
        if (!files) await writer.abort();
      }
    },
    notes: () => [...conversions.notes].map((note) => `${input.name}: ${note}`),
    close: source.close,
  };
}
