import { isDeepStrictEqual } from "node:util";
import type { StateChange } from "../../catalog/index.js";
import { StateKind } from "../../catalog/index.js";
import { shape as stored } from "../../format/index.js";
import type { Leaf, LeafSize, Shape, SourceSnapshot } from "../../postgres/index.js";
import type { ColumnTally } from "../../system-tables/index.js";
import { decodeDataFile, type EncodedDataFile, encodeDataFile } from "../../writer/index.js";
import type { Entry, TransactionFilter } from "../apply/change-log.js";
import type { Draft, Target } from "../apply/draft.js";
import { type Copy, covers } from "../apply/swap.js";
import type { ColumnExtent } from "../model/extents.js";
import type { Need } from "../model/table-state.js";
import type { Computation } from "../options/computations.js";
import type { MirroredColumn } from "../options/layout.js";
import { wasRespelled } from "../schema/assessment.js";
import { mirroredColumns } from "../schema/evolution.js";
import { formerColumns, lineOf } from "../schema/former-columns.js";
import { plannedSpec } from "../schema/partitioning.js";
import { afterStages, inStages } from "../schema/stages.js";
import { schemaForCopy } from "../schema/succession.js";
import type { MirrorState } from "../state/store.js";
import { outlined } from "../state/store.js";
import type { CopiedFiles } from "../workers/copy-tasks.js";

/** A range becomes a data file or a few, and is what a kill can cost. */
const SMALLEST_RANGE_BYTES = 16 * 1024 * 1024;
const LARGEST_RANGE_BYTES = 512 * 1024 * 1024;

export interface PageRange {
  readonly leaf: number;
  readonly first: number;
  readonly end?: number;
  /** Its part of the whole copy, from 0 to 1. */
  readonly share: number;
}

/** The fields that a copy writes. It holds only while the lake's table would come to the same ones. */
export type FieldPlan = Pick<Copy, "planned" | "lastFieldId" | "spec" | "stages" | "former">;

export interface CopyPlan {
  readonly id: string;
  readonly refreshId: string;
  readonly need: Need;
  readonly shape: Shape;
  /** The first range was read under it, and the spool has every transaction that it does not see. */
  readonly snapshot: SourceSnapshot;
  readonly fields: FieldPlan;
  readonly folder: string;
  readonly ranges: readonly PageRange[];
  /** By the source's statistics; 0 if it has none. */
  readonly expectedRows: number;
}

export type CopiedRange = CopiedFiles & { readonly rows: number };

/** A copy that has begun. Its ranges are filed by their index. */
export interface StartedCopy {
  readonly plan: CopyPlan;
  readonly done: Map<number, CopiedRange>;
}

interface StoredRange {
  readonly rows: number;
  readonly files: readonly EncodedDataFile[];
  readonly rejects: readonly EncodedDataFile[];
  readonly tallies: readonly ColumnTally[];
  /** Format 1 has none: it rounded and rejected instead. */
  readonly misfits?: readonly ColumnExtent[];
}

/** The table's shape after each of the spool's transactions that changed it. */
export function shapesIn(entries: readonly Entry[], isWanted: TransactionFilter = () => true): Shape[] {
  const notices = entries.filter((entry) => entry.kind === "shape").filter(({ xid }) => isWanted(xid));
  return [...new Map(notices.map(({ xid, shape }) => [xid, shape])).values()];
}

/** `between` are the shapes that the table has had on its way from the draft's to the copy's. */
export function planFields(
  draft: Draft,
  target: Target,
  copy: Pick<Copy, "shape" | "first" | "extents">,
  between: readonly Shape[],
): { plan: FieldPlan; columns: MirroredColumn[]; casts: Computation[]; retypes: boolean } {
  const { shape } = copy;
  const start = schemaForCopy(draft.schema, copy, target.options);
  const staged = inStages(start, copy.first ? [shape] : [...between, shape], target);
  const retypes = staged.successors.length > 0;
  // Other changes are followed as the spool is replayed, so the plan need not depend on how much of it has come.
  const { schema, planned, ...stages } = retypes ? staged : inStages(start, [shape], target);
  const columns = mirroredColumns(schema, shape, target.options);
  const former = formerColumns({ ...draft, ...afterStages(draft, stages), shape, schema }, target);
  const successors = stages.successors.map(({ from }) => ({
    from,
    to: lineOf(from, stages.successors).at(-1) ?? from,
  }));
  const spec = plannedSpec(target.metadata, schema, successors, shape, target.options);
  // Spooled rows from before a column was added could not be partitioned by it.
  const partitionsByNew = spec.fields.some((field) => field["source-id"] > draft.schema.lastFieldId);
  const plan = {
    planned: retypes
      ? planned
      : columns.map(({ source, field }) => ({ attnum: source.attnum, id: field.id, type: field.type })),
    lastFieldId: schema.lastFieldId,
    spec,
    ...(retypes && { stages }),
    ...(former.length > 0 && { former: former.map(({ field }) => field) }),
  };
  const casts = former.map(({ computation }) => computation);
  return { plan, columns: [...columns, ...former], casts, retypes: retypes || partitionsByNew };
}

/** Whether files that were written by one plan serve the other. */
export function sameFields(a: FieldPlan, b: FieldPlan): boolean {
  const essence = ({ planned, lastFieldId, spec, former = [] }: FieldPlan): object => ({
    planned,
    lastFieldId,
    spec,
    former: former.map(({ id }) => id),
  });
  return isDeepStrictEqual(essence(a), essence(b));
}

export function planRanges(sizes: readonly LeafSize[], readers: number): PageRange[] {
  const totalBytes = sizes.reduce((sum, { bytes }) => sum + bytes, 0);
  // Whole rounds, so that the readers end together.
  const rounds = Math.max(2, Math.ceil(totalBytes / readers / LARGEST_RANGE_BYTES));
  const rangeBytes = Math.max(SMALLEST_RANGE_BYTES, totalBytes / readers / rounds);
  return sizes.flatMap(({ oid, pages, bytes }) => {
    const count = Math.max(1, Math.min(pages, Math.round(bytes / rangeBytes)));
    const edge = (index: number): number => Math.floor((pages * index) / count);
    const share = totalBytes > 0 ? bytes / totalBytes / count : 1 / sizes.length;
    return Array.from({ length: count }, (_, index) => ({
      leaf: oid,
      first: edge(index),
      ...(index + 1 < count && { end: edge(index + 1) }),
      share,
    }));
  });
}

/** Whether the rows that the spool has changes of can be read again from the source. A masked key finds none. */
export function hasReadableKeys(leaves: readonly Leaf[], columns: readonly MirroredColumn[]): boolean {
  const isPlain = (attnum: number): boolean => columns.some(({ source, mask }) => source.attnum === attnum && !mask);
  return leaves.every(({ key }) => key?.every(isPlain));
}

/** Ranges read under another snapshot can be kept if rows are where they were, and read the same. */
export function canResume(plan: CopyPlan, shape: Shape, fields: FieldPlan, publication: string): boolean {
  const rowsOf = ({ oid, filenode, attachedStamp, order, key }: Leaf): object => ({
    oid,
    filenode,
    attachedStamp,
    order,
    key,
  });
  const essence = ({ leaves, columns, memberships }: Shape): object => ({
    leaves: leaves.filter(({ oid }) => covers(plan.need, oid)).map(rowsOf),
    columns: columns.map(({ attnum, type }) => [attnum, type.oid, type.modifier]),
    membership: memberships?.[publication],
  });
  return (
    isDeepStrictEqual(essence(plan.shape), essence(shape)) &&
    sameFields(plan.fields, fields) &&
    !wasRespelled(plan.shape, shape)
  );
}

const { listOf, natural, object, text } = stored;
const PLAN = new StateKind(
  2,
  outlined<CopyPlan>(object({ id: text, snapshot: text, ranges: listOf(object({ leaf: natural })) })),
);
const RANGE = new StateKind(2, outlined<StoredRange>(object({ rows: natural, tallies: listOf(object({})) })));

export function copyPrefix(oid: number): string {
  return `copy/${oid}/`;
}

/** The plan's row goes with each range, so that a copy with nothing to show leaves no state. */
export function rangeRows(state: MirrorState, { plan, done }: StartedCopy, index: number): StateChange[] {
  const { rows, files, values, misfits } = done.get(index)!;
  const range: StoredRange = {
    rows,
    files: files.map(encodeDataFile),
    rejects: values.rejects.map(encodeDataFile),
    tallies: values.tallies,
    misfits,
  };
  const prefix = copyPrefix(plan.shape.oid);
  return [
    PLAN.change(state.keyOf(`${prefix}plan`), plan),
    RANGE.change(state.keyOf(`${prefix}range/${plan.id}/${index}`), range),
  ];
}

export async function loadCopies(state: MirrorState): Promise<Map<number, StartedCopy>> {
  const copies = new Map<number, StartedCopy>();
  // A table's plan sorts before its ranges.
  for (const row of await state.rows("copy/")) {
    const [oid, kind, planId, index] = row.key.slice(state.keyOf("copy/").length).split("/");
    const copy = copies.get(Number(oid));
    if (kind === "plan") copies.set(Number(oid), { plan: PLAN.parse(row), done: new Map() });
    else if (copy && copy.plan.id === planId) {
      const value = RANGE.parse(row);
      if (!value.misfits && value.tallies.some(({ rounded, rejected }) => rounded + rejected > 0)) continue;
      const values = { tallies: value.tallies, rejects: value.rejects.map(decodeDataFile) };
      copy.done.set(Number(index), {
        rows: value.rows,
        files: value.files.map(decodeDataFile),
        values,
        misfits: value.misfits ?? [],
      });
    }
  }
  return copies;
}
