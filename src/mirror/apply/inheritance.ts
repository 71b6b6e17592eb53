import { type Batch, type Column, childTypes, nullColumn, takeBatch } from "../../columns/index.js";
import type { Field, Type } from "../../format/index.js";
import { asOptional } from "../../format/index.js";
import { among, type LiveFile, populatedFields, sourcePartitionOf, TableEdit } from "../../writer/index.js";
import { DELETED, isLakeColumn } from "../options/lake-columns.js";
import { leafFolder, NO_LEAF } from "../options/layout.js";
import { type LakeSchema, mirroredColumns } from "../schema/evolution.js";
import { inheritSchema } from "../schema/succession.js";
import { type Conversion, convertRows } from "./conversion.js";
import type { Draft } from "./draft.js";
import { carryOver } from "./file-rewrites.js";
import { dropInRanges, dropSuperseded, keyFields, rowKey } from "./kept-rows.js";
import { byLeaf, type Predecessor, type SwapTerms } from "./swap.js";

/** Some of the predecessor's rows, and how they come by this table's fields. All others are NULL. */
interface Import {
  readonly files: readonly LiveFile[];
  readonly conversions: readonly Conversion[];
  /** If set, only the rows in which this field is true. */
  readonly flag?: Field | undefined;
}

/** The same values under the same type with other field IDs. */
function renumbered(column: Column, type: Type): Column {
  return { ...column, type, children: childTypes(type).map((child, at) => renumbered(column.children[at]!, child)) };
}

/**
 * Gives a table what only the lake had in its predecessor: the table that had its name, and goes on under another. That
 * one keeps all it has, since it may be an archive rather than a table that was swapped for a twin.
 */
export async function inherit(draft: Draft, predecessor: Predecessor, terms: SwapTerms): Promise<LakeSchema> {
  const { io, edit, target, log, ask } = terms;
  const { shape } = draft;
  const { schema, added, pairs } = inheritSchema(draft.schema, shape, target, predecessor.schema);
  const columns = mirroredColumns(schema, shape, target.options);
  const conversions = columns.flatMap((to): Conversion[] => {
    const pair = pairs.find(({ attnum }) => attnum === to.source.attnum);
    return pair ? [{ from: pair.field, fromType: undefined, fromMask: pair.mask, to, isCast: true }] : [];
  });
  const source = await TableEdit.open(io, { location: predecessor.metadata.location, metadata: predecessor.metadata });
  const fields = schema.fields.map(asOptional);

  async function* imported({ files, conversions, flag }: Import): AsyncIterable<Batch> {
    const read = [...(flag ? [flag] : []), ...added.map(({ from }) => from), ...conversions.map(({ from }) => from)];
    for (const file of files) {
      for await (const all of source.scan(file, read.map(asOptional))) {
        const isWanted = (row: number): boolean => all.columns[0]!.values[row] === 1;
        const rows = flag ? takeBatch(all, Int32Array.from(Array(all.length).keys()).filter(isWanted)) : all;
        if (rows.length === 0) continue;
        const converted = await convertRows(rows, conversions, { ...terms, shape });
        await log.record(
          conversions.map(({ to }) => to),
          converted,
          shape.primaryKey,
        );
        const values = new Map([
          ...added.map(({ to }, at) => [to.id, renumbered(rows.columns[at + (flag ? 1 : 0)]!, to.type)] as const),
          ...conversions.map(({ to }, at) => [to.field.id, converted[at]!.column] as const),
        ]);
        const { length } = rows;
        yield { fields, columns: fields.map(({ id, type }) => values.get(id) ?? nullColumn(type, length)), length };
      }
    }
  }
  const bringIn = async (wanted: Import): Promise<LiveFile[]> => {
    const isOld = among(edit.files());
    await edit.append(imported(wanted), leafFolder(shape, NO_LEAF));
    return edit.files().filter((file) => !isOld(file));
  };

  const comparable = conversions.filter(({ fromMask, to }) => !fromMask || fromMask === to.maskId).map(({ to }) => to);
  const key = rowKey(shape.kind === "partitioned" ? shape.primaryKey : shape.leaves[0]?.key, comparable);
  const isKeyless = predecessor.binding.key.length === 0 && key.columns.some(({ source }) => !isLakeColumn(source));
  if (added.length > 0 && (key.isUnique || isKeyless)) {
    const own = edit.files();
    const keyConversions = conversions.filter(({ to }) => key.columns.includes(to));
    const files = await bringIn({ files: source.files(), conversions: keyConversions });
    const from = { files, key: keyFields(key), fields: added.map(({ to }) => to), usesUp: !key.isUnique };
    for (const [leaf, some] of byLeaf(shape, own)) {
      const others = schema.fields.filter((field) => !from.fields.includes(field));
      const kept = [...others, ...(await populatedFields(edit, some, draft.retained))];
      await carryOver(edit, { files: some, folder: leafFolder(shape, leaf), kept }, from);
    }
    edit.removeFiles(among(files));
  }

  const live = edit.files();
  const { leaves } = predecessor.binding;
  const hasDeparted = ({ file }: LiveFile): boolean =>
    shape.kind === "partitioned" && leaves !== undefined && !leaves.includes(sourcePartitionOf(file.path) ?? 0);
  const flag = conversions.find(({ to }) => to.source.attnum === DELETED)?.from;
  const kept = [
    ...(await bringIn({ files: source.files().filter(hasDeparted), conversions })),
    ...(flag ? await bringIn({ files: source.files().filter((file) => !hasDeparted(file)), conversions, flag }) : []),
  ];
  await dropSuperseded(edit, key, kept, live);
  await dropInRanges(ask, edit, shape, columns, shape.leaves);
  return schema;
}
