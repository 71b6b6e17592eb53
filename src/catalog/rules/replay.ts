import { LakeError } from "../../base/index.js";
import { childFields, type Field, type Schema, sameJson, type Type, withChildFields } from "../../format/index.js";
import { movedItems, sameContainer, widens } from "../model/schema-changes.js";
import type { BranchSchema, TableModel } from "../model/table-model.js";

const ATTRIBUTES = ["name", "required", "doc", "initial-default", "write-default"] as const;

/** A three-way merge: makes the changes that lead from the branch's base to its schema, on top of `onto`. */
export function replaySchema(branch: BranchSchema, onto: Schema, model: TableModel): Schema {
  const latestIds = new Map(model.columns.flatMap((c) => c.formerFieldIds.map((id) => [id, c.field.id] as const)));
  const identity = (field: Field): number => latestIds.get(field.id) ?? field.id;
  const index = (type: Type): Map<number, Field> => new Map(childFields(type).map((field) => [identity(field), field]));
  const clash = (why: string): LakeError =>
    new LakeError("refused", `The branch ${branch.name} and main have diverged: ${why}`, {
      fix: "Undo that change on the branch, or start a new branch from main.",
    });

  const pick = <T>(base: T, mine: T, theirs: T, what: string): T => {
    if (sameJson(base, mine) || sameJson(mine, theirs)) return theirs;
    if (sameJson(base, theirs)) return mine;
    throw clash(`both changed ${what}`);
  };

  const mergeField = (base: Field, mine: Field, theirs: Field): Field => {
    const picked = ATTRIBUTES.map((key) => [key, pick(base[key], mine[key], theirs[key], base.name)] as const);
    const type = mergeType(base.type, mine.type, theirs.type, base.name);
    if (theirs.id !== mine.id && !sameJson(type, theirs.type)) throw clash(`both changed the type of ${base.name}`);
    return { ...theirs, ...Object.fromEntries(picked), type };
  };

  const mergeType = (base: Type, mine: Type, theirs: Type, name: string): Type => {
    if (sameContainer(base, mine) && sameContainer(base, theirs))
      return withChildFields(theirs, mergeMembers(base, mine, theirs));
    if (widens(base, mine) && widens(mine, theirs)) return theirs;
    if (widens(base, theirs) && widens(theirs, mine)) return mine;
    return pick(base, mine, theirs, `the type of ${name}`);
  };

  const mergeMembers = (baseType: Type, myType: Type, theirType: Type): Field[] => {
    const [base, mine, theirs] = [index(baseType), index(myType), index(theirType)];
    const merged = new Map<number, Field>();
    for (const [id, field] of theirs)
      if (!base.has(id)) merged.set(id, field);
      else if (mine.has(id)) merged.set(id, mergeField(base.get(id)!, mine.get(id)!, field));
    const order = [...merged.keys()];
    for (const [id, field] of mine)
      if (!base.has(id) && !theirs.has(id)) merged.set(id, field);
      else if (!theirs.has(id) && !sameJson(field, base.get(id))) throw clash(`main has dropped ${base.get(id)!.name}`);

    const positions = new Map([...base.keys()].map((id, position) => [id, position]));
    const myOrder = [...mine.keys()].filter((id) => merged.has(id));
    const shared = myOrder.filter((id) => base.has(id));
    const moved = movedItems(shared, (id) => positions.get(id)!);
    const lastSettled = myOrder.findLastIndex((id) => base.has(id) && !moved.has(id));
    myOrder.forEach((id, position) => {
      if (theirs.has(id) && !moved.has(id)) return;
      if (moved.has(id)) order.splice(order.indexOf(id), 1);
      // What the branch put at the end goes after main's new columns too.
      order.splice(position > lastSettled ? order.length : order.indexOf(myOrder[position - 1] ?? -1) + 1, 0, id);
    });

    const names = new Set<string>();
    for (const { name } of merged.values()) {
      if (names.has(name)) throw clash(`each has a column of its own named ${name}`);
      names.add(name);
    }
    return order.map((id) => merged.get(id)!);
  };

  const [base, mine, theirs] = [branch.base, branch.schema, onto].map((schema) => schema["identifier-field-ids"] ?? []);
  const identifiers = pick(base!, mine!, theirs!, "the identifier fields");
  return {
    ...onto,
    fields: mergeMembers(branch.base, branch.schema, onto),
    ...(identifiers !== theirs && { "identifier-field-ids": identifiers }),
  };
}
