import { type Batch, type Column, columnOf, isNull, valuesOf, viewOf, widthOf } from "../../columns/index.js";
import {
  asBuffer,
  asDecimal,
  bindTransform,
  currentSchema,
  type PrimitiveType,
  type Scalar,
  type SortField,
  type SortOrder,
  type TableMetadata,
  whyUnbound,
} from "../../format/index.js";
import { findColumn } from "../../writer/index.js";

type Comparison = (a: number, b: number) => number;

const sign = <T>(a: T, b: T): number => (a < b ? -1 : a > b ? 1 : 0);

/** Undefined where the table has none, or one that Lake cannot follow. */
export function sortOrderOf(metadata: TableMetadata): SortOrder | undefined {
  const order = metadata["sort-orders"].find((each) => each["order-id"] === metadata["default-sort-order-id"]);
  return order?.fields.length && !whyUnbound(order, currentSchema(metadata)) ? order : undefined;
}

/** What the rows are compared by, for one field of a sort order. */
export function sortKey({ fields, columns }: Batch, { transform, "source-id": id }: SortField): Column {
  const column = findColumn(fields, columns, id)!;
  if (transform === "identity") return column;
  const { resultType, apply } = bindTransform(transform, column.type as PrimitiveType)!;
  return columnOf(
    resultType,
    valuesOf(column).map((value) => (value === null ? null : apply(value as Scalar))),
  );
}

/** Iceberg's order: -0 before 0, and NaN last. */
function compareFloats(a: number, b: number): number {
  const ties = Number(Number.isNaN(a)) - Number(Number.isNaN(b)) || Number(Object.is(b, -0)) - Number(Object.is(a, -0));
  return sign(a, b) || ties;
}

function compareValues({ type, values, offsets }: Column): Comparison {
  const [view, bytes, width] = [viewOf(values), asBuffer(values), widthOf(type)];
  if (type === "float") return (a, b) => compareFloats(view.getFloat32(a * 4, true), view.getFloat32(b * 4, true));
  if (type === "double") return (a, b) => compareFloats(view.getFloat64(a * 8, true), view.getFloat64(b * 8, true));
  if (asDecimal(type) || /^(int|long|date|time)/.test(String(type))) {
    return (a, b) => {
      let order = sign(view.getInt32((a + 1) * width - 4, true), view.getInt32((b + 1) * width - 4, true));
      for (let at = width - 8; order === 0 && at >= 0; at -= 4)
        order = sign(view.getUint32(a * width + at, true), view.getUint32(b * width + at, true));
      return order;
    };
  }
  const startOf = (row: number): number => (offsets ? offsets[row]! : row * width);
  return (a, b) => {
    const [aEnd, bEnd] = [startOf(a + 1), startOf(b + 1)];
    let [i, j] = [startOf(a), startOf(b)];
    for (; i < aEnd && j < bEnd; i++, j++) if (bytes[i] !== bytes[j]) return bytes[i]! - bytes[j]!;
    return aEnd - i - (bEnd - j);
  };
}

/**
 * The place that each row has once they are sorted. `keys` has a `sortKey` for each field. Equal rows keep their order.
 */
export function sortedPlaces(order: SortOrder, keys: readonly Column[]): Uint32Array {
  const comparisons = order.fields.map((field, index): Comparison => {
    const column = keys[index]!;
    const compare = compareValues(column);
    const direction = field.direction === "asc" ? 1 : -1;
    const nullSide = field["null-order"] === "nulls-first" ? -1 : 1;
    return (a, b) =>
      isNull(column, a) || isNull(column, b)
        ? nullSide * (Number(isNull(column, a)) - Number(isNull(column, b)))
        : direction * compare(a, b);
  });
  const rows = new Uint32Array(keys[0]!.length).map((_, row) => row);
  rows.sort((a, b) => {
    for (const compare of comparisons) {
      const result = compare(a, b);
      if (result !== 0) return result;
    }
    return a - b;
  });
  const places = new Uint32Array(rows.length);
  for (let place = 0; place < rows.length; place++) places[rows[place]!] = place;
  return places;
}
