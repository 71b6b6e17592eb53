import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, it } from "vitest";
import { valuesOf } from "../../src/columns/index.js";
import { storedFields } from "../../src/parquet/file-schema.js";
import { denseColumn, fromPhysical } from "../../src/parquet/physical.js";
import { decodeFile, fieldOf } from "../support/parquet-files.js";

it.each([
  ["long", "INT64", "DELTA_BINARY_PACKED", (row) => BigInt(row) ** 5n * (row % 2 ? -1n : 1n)],
  ["string", "BYTE_ARRAY", "DELTA_BYTE_ARRAY", (row) => `${"prefix".repeat(row % 30)}${row}`],
  ["string", "BYTE_ARRAY", "RLE_DICTIONARY", (row) => `kind ${row % 9}`],
  ["boolean", "BOOLEAN", "RLE", (row) => row % 100 < 50],
  ["double", "DOUBLE", "BYTE_STREAM_SPLIT", Math.sin],
])("reads a %s from version 2 pages of %s in %s", async (type, physical, encoding, valueAt) => {
  const data = Array.from({ length: 1000 }, (_, row) => (row % 7 === 0 ? null : valueAt(row)));
  const converted_type = type === "string" ? "UTF8" : undefined;
  const column = { name: "c", type: physical, converted_type, repetition_type: "OPTIONAL", field_id: 1 };
  const schema = [{ name: "root", num_children: 1 }, column];
  const bytes = parquetWriteBuffer({ schema, columnData: [{ name: "c", data, encoding }], pageSize: 300 });
  expect(await decodeFile(new Uint8Array(bytes), [fieldOf(1, type)])).toEqual([data]);
});

it("reads Spark's 96-bit timestamps, rounding down to microseconds", () => {
  const bytes = Buffer.alloc(12);
  bytes.writeBigInt64LE(86_399_999_999_999n);
  bytes.writeInt32LE(2_440_587, 8);
  const stored = denseColumn("fixed[12]", 1, bytes);
  expect(valuesOf(fromPhysical(stored, { name: "c", type: "INT96" }, "timestamptz"))).toEqual([-1n]);
});

it("finds the elements of lists in the layouts of older writers", () => {
  const node = (name, repetition_type, children = [], converted_type?) => [
    { name, repetition_type, converted_type, num_children: children.length },
    ...children.flat(),
  ];
  const root = node("root", undefined, [
    node("twoLevels", "OPTIONAL", [node("item", "REPEATED")], "LIST"),
    node("ofStructs", "REQUIRED", [node("array", "REPEATED", [node("x", "OPTIONAL")])], "LIST"),
    node("bare", "REPEATED"),
  ]);
  const shapeOf = ({ kind, definition, repetition, children }) =>
    `${kind} ${definition}/${repetition}${children.map((child) => ` > ${shapeOf(child)}`).join("")}`;
  expect(storedFields(root, undefined).map(shapeOf)).toEqual([
    "list 1/0 > leaf 2/1",
    "list 0/0 > struct 1/1 > leaf 2/1",
    "list 0/0 > leaf 1/1",
  ]);
});
