import { typeName } from "../../format/index.js";
import { holds } from "../../postgres/index.js";
import { among, populatedFields } from "../../writer/index.js";
import { isLakeColumn } from "../options/lake-columns.js";
import { inKey, type MirroredColumn } from "../options/layout.js";
import { leafOf } from "../schema/assessment.js";
import { evolve, type LakeSchema, mirroredColumns, unfedFields } from "../schema/evolution.js";
import { schemaForCopy } from "../schema/succession.js";
import type { Entry } from "./change-log.js";
import type { Conversion } from "./conversion.js";
import type { Draft } from "./draft.js";
import { inherit } from "./inheritance.js";
import { dropInRanges, dropSuperseded, keptFiles, rowKey } from "./kept-rows.js";
import { conversionsFor, retypeFiles } from "./retyping.js";
import { type Copy, covers, replacedFiles, type SwapTerms, swapIn } from "./swap.js";
import { deletedColumn } from "./tombstones.js";

/**
 * What becomes of a table's old rows under a copy. They hold what the source no longer has: values of the lake's own and
 * of dropped columns, soft-deleted rows, and the rows of departed partitions. Where there is any of that, they follow the
 * spool up to the copy's snapshot as far as they can, and take its types.
 */
export class Replacement {
  /** The table's schema before the copy, bound to the copy's attnums. */
  readonly schema: LakeSchema;
  readonly followsChanges: boolean;
  private readonly copy: Copy;
  private readonly terms: SwapTerms;
  /** As they will be after the copy. */
  private readonly columns: readonly MirroredColumn[];
  private readonly followsEveryLeaf: boolean;
  private readonly conversions: readonly Conversion[];
  private incomplete: ReadonlySet<MirroredColumn> | undefined;

  constructor(copy: Copy, before: Draft, entries: readonly Entry[], terms: SwapTerms) {
    const { target, edit } = terms;
    this.copy = copy;
    this.terms = terms;
    this.schema = { ...schemaForCopy(before.schema, copy, target.options), lastFieldId: copy.lastFieldId };
    const after = evolve(this.schema, copy.shape, { ...target, planned: copy.planned }).schema;
    this.columns = mirroredColumns(after, copy.shape, target.options);
    this.conversions = conversionsFor(copy, { schema: this.schema, shape: before.shape }, this.columns, entries);

    const isRetyped = ({ id }: { id: number }): boolean => this.conversions.some(({ from }) => from.id === id);
    this.followsEveryLeaf =
      unfedFields(this.schema, this.columns, before.retained).some((field) => !isRetyped(field)) ||
      deletedColumn(this.columns) !== undefined ||
      (target.droppedPartitions === "keep" && keptFiles(edit, copy.shape).length > 0);
    const losesLeaves = target.droppedPartitions === "keep" && copy.shape.kind === "partitioned";
    // Rows cannot be written before the table has each column that the copy partitions it by.
    const canWrite = copy.spec.fields.every(({ "source-id": id }) =>
      [...this.schema.fields, ...this.conversions.map(({ to }) => to.field)].some((field) => field.id === id),
    );
    this.followsChanges = !copy.first && canWrite && (this.followsEveryLeaf || losesLeaves);
  }

  /** The columns that take another type for their values' sake, or for an option's. */
  get moves(): Conversion[] {
    return this.conversions.filter(
      ({ from, fromType, fromMask, to }) =>
        fromType?.sql === to.source.type.sql &&
        fromMask === to.maskId &&
        typeName(from.type) !== typeName(to.field.type),
    );
  }

  /** Whether the leaf's spooled changes are applied to its old rows. */
  follows(leaf: number): boolean {
    if (!covers(this.copy, leaf)) return true;
    return this.followsChanges && (this.followsEveryLeaf || !leafOf(this.copy.shape, leaf));
  }

  /** Whether any old row of the leaf can outlast the copy. */
  leavesRowsOf(leaf: number): boolean {
    const { copy, columns } = this;
    if (!covers(copy, leaf) || !leafOf(copy.shape, leaf)) return true;
    return this.followsChanges && deletedColumn(columns) !== undefined;
  }

  /** False where spooled values have a type that the field does not hold, or were screened under other options. */
  takesSpooled({ source, type, field, maskId }: MirroredColumn): boolean {
    if (this.copy.leaves !== "all") return true;
    const old = this.schema.bound.find(({ attnum }) => attnum === source.attnum);
    return holds(field.type, type) && old?.mask === maskId && (old !== undefined || !isLakeColumn(source));
  }

  /** Gives the old rows that are still needed the copy's fields, once. */
  async retype({ shape, schema, retained }: Draft): Promise<void> {
    const { copy, columns, conversions, terms } = this;
    const { edit, target } = terms;
    if (this.incomplete || conversions.length === 0) return;
    const replaced = replacedFiles(edit, target, copy);
    const isReplaced = among(replaced);
    const identifies = ({ to }: Conversion): boolean =>
      inKey(shape, to.source.attnum) || inKey(copy.shape, to.source.attnum) || shape.leaves.some(({ key }) => !key);
    const needsAll =
      deletedColumn(columns) !== undefined ||
      (conversions.some(identifies) &&
        (await populatedFields(edit, replaced, unfedFields(schema, columns, retained))).length > 0);
    const files = edit.files().filter((file) => needsAll || !isReplaced(file));
    const present = columns.filter(({ field }) => schema.fields.some(({ id }) => id === field.id));
    const retyping = { ...terms, shape, columns: present, fields: schema.fields, retained, conversions, isReplaced };
    this.incomplete = await retypeFiles(retyping, files);
  }

  /** A table whose binding lists no partitions is of a release that kept rows beside those that took their place. */
  async repair({ shape }: Draft): Promise<void> {
    const { edit, target, ask } = this.terms;
    const kept = keptFiles(edit, shape);
    if (this.copy.first || target.binding?.leaves || kept.length === 0) return;
    const isKept = among(kept);
    const live = edit.files().filter((file) => !isKept(file));
    await dropSuperseded(edit, rowKey(shape.primaryKey, this.columns), kept, live);
    await dropInRanges(ask, edit, shape, this.columns, shape.leaves);
  }

  async inherit(draft: Draft): Promise<LakeSchema> {
    const { predecessor } = this.copy;
    return predecessor ? inherit(draft, predecessor, this.terms) : draft.schema;
  }

  /** Returns what was lost. */
  async swap(draft: Draft, entries: readonly Entry[]): Promise<string[]> {
    const { copy, schema } = this;
    const { edit, target } = this.terms;
    await this.retype(draft);
    const comparable = this.columns.filter(
      (column) => schema.bound.some(({ attnum }) => attnum === column.source.attnum) && !this.incomplete?.has(column),
    );
    const formerKey = schema.bound
      .filter(({ fieldId }) => target.formerBinding?.key.includes(fieldId))
      .map(({ attnum }) => attnum);
    const replaced = replacedFiles(edit, target, copy);
    return swapIn({ ...this.terms, draft, copy, entries, replaced, comparable, formerKey });
  }
}
