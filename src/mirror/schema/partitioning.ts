import { isDeepStrictEqual } from "node:util";
import type { Successor } from "../../catalog/index.js";
import {
  bindTransform,
  defaultSpec,
  numberPartitionFields,
  type PartitionSpec,
  type PartitionTerm,
  partitionFieldName,
  sameTerm,
  type TableMetadata,
} from "../../format/index.js";
import type { Shape } from "../../postgres/index.js";
import { chosenAttnum, type TableOptions } from "../options/options.js";
import type { LakeSchema } from "./evolution.js";

/**
 * The spec that a table will have with this schema, numbered as the catalog will number it: that of `partition_by`, or
 * else the table's own. A term goes when its column does, or takes a type that its transform does not.
 */
export function plannedSpec(
  metadata: TableMetadata | undefined,
  { fields, bound }: LakeSchema,
  successors: readonly Successor[],
  shape: Shape,
  options: TableOptions,
): PartitionSpec {
  const specs = metadata?.["partition-specs"] ?? [];
  const terms: PartitionTerm[] =
    options.partitionBy?.map((choice) => ({
      "source-id": bound.find(({ attnum }) => attnum === chosenAttnum(shape, options, choice))?.fieldId ?? 0,
      transform: choice.transform,
    })) ??
    (metadata ? defaultSpec(metadata).fields : []).map(({ "source-id": id, transform }) => ({
      "source-id": successors.find(({ from }) => from === id)?.to ?? id,
      transform,
    }));

  const known = specs.flatMap((spec) => spec.fields);
  const taken = new Set<string>();
  const named = terms.flatMap((term, at) => {
    // Choices follow renames, so a column's old name and its new one can both mean it.
    if (terms.findIndex((other) => sameTerm(other, term)) < at) return [];
    const source = fields.find(({ id }) => id === term["source-id"]);
    if (typeof source?.type !== "string" || !bindTransform(term.transform, source.type)) return [];
    const old = known.findLast((field) => sameTerm(field, term));
    let name = old?.name ?? partitionFieldName(source.name, term.transform);
    const isTaken = (): boolean =>
      taken.has(name) ||
      fields.some((field) => field.name === name && (field !== source || term.transform !== "identity"));
    while (isTaken()) name += "_";
    taken.add(name);
    return [{ ...old, ...term, name }];
  });
  const wanted = numberPartitionFields(metadata, named).fields;
  const existing = specs.find((spec) => isDeepStrictEqual(spec.fields, wanted));
  return existing ?? { "spec-id": Math.max(-1, ...specs.map((spec) => spec["spec-id"])) + 1, fields: wanted };
}
