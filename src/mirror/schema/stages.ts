import type { Successor } from "../../catalog/index.js";
import type { Field } from "../../format/index.js";
import type { Shape } from "../../postgres/index.js";
import { type EvolutionTerms, evolve, type LakeSchema, type PlannedField, retainedBy } from "./evolution.js";

/** What the transactions that a copy covers would have done to the schema, had each been copied by itself. */
export interface Stages {
  /** The fields after each of them but the last. */
  readonly steps: readonly (readonly Field[])[];
  readonly successors: readonly Successor[];
  readonly retained: readonly Field[];
}

export interface Staged extends Stages {
  readonly schema: LakeSchema;
  /** The last field of each column, also of those that were dropped on the way. */
  readonly planned: readonly PlannedField[];
}

/** Takes a schema through each shape. Every type that a column has on the way thus gets a field, and a version. */
export function inStages(start: LakeSchema, shapes: readonly Shape[], terms: EvolutionTerms): Staged {
  const [steps, successors, retained]: [(readonly Field[])[], Successor[], Field[]] = [[], [], []];
  const planned = new Map<number, PlannedField>();
  let schema = start;
  for (const shape of shapes) {
    const evolution = evolve(schema, shape, terms);
    successors.push(...evolution.successors);
    retained.push(...retainedBy(schema, evolution));
    schema = evolution.schema;
    steps.push(schema.fields);
    const types = new Map(schema.fields.map(({ id, type }) => [id, type]));
    for (const { attnum, fieldId: id } of schema.bound) {
      const type = types.get(id);
      if (type) planned.set(attnum, { attnum, id, type });
    }
  }
  return { schema, planned: [...planned.values()], steps: steps.slice(0, -1), successors, retained };
}

/** A replay gives old rows a copy's types all at once. Its draft has the versions of the stages all the same. */
export function afterStages(before: Stages, stages: Stages | undefined): Partial<Stages> {
  if (!stages) return {};
  return {
    steps: [...before.steps, ...stages.steps],
    successors: [...before.successors, ...stages.successors],
    retained: [...before.retained, ...stages.retained],
  };
}
