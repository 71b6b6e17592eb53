import { childFields, type Field, promotes, type StructType, type Type, typeName } from "../../format/index.js";

/** The field `to` carries on the column that was the field `from`: a type change that Iceberg cannot promote. */
export interface Successor {
  readonly from: number;
  readonly to: number;
  /** The writer goes on filling `from` too, so that the versions so far can keep it. */
  readonly castsBack?: boolean;
}

interface Changed {
  /** The names from the top-level column down: the new ones, or for a drop the old. */
  readonly path: readonly string[];
  /** As it is afterwards, or for a drop as it was. */
  readonly field: Field;
}

export type SchemaChange =
  | (Changed & { readonly kind: "add" | "drop" })
  | (Changed & {
      readonly kind: "rename" | "move" | "widen" | "retype" | "set-required" | "set-optional";
      readonly was: Field;
    });

/** The fewest items whose moving explains the order: all but a longest rising run of their old positions. */
export function movedItems<T>(items: readonly T[], oldPosition: (item: T) => number): Set<T> {
  const positions = items.map(oldPosition);
  const tails: number[] = [];
  const before: (number | undefined)[] = [];
  positions.forEach((position, index) => {
    let [low, high] = [0, tails.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (positions[tails[middle]!]! < position) low = middle + 1;
      else high = middle;
    }
    before[index] = tails[low - 1];
    tails[low] = index;
  });
  const moved = new Set(items);
  for (let index = tails.at(-1); index !== undefined; index = before[index]) moved.delete(items[index]!);
  return moved;
}

/** Whether the two are nested alike, so that their children can be compared one by one. */
export function sameContainer(a: Type, b: Type): boolean {
  if (typeof a === "string" || typeof b === "string" || a.type !== b.type) return false;
  return a.type === "struct" || childFields(a).every((child, index) => child.id === childFields(b)[index]!.id);
}

/** Iceberg's promotions, with those of format 3. */
export function widens(from: Type, to: Type): boolean {
  if (typeof from !== "string") return false;
  return from === "unknown" || (typeof to === "string" && promotes(from, to));
}

/** Follows successors back from a field ID to one that `isKnown`. */
export function predecessor(
  fieldId: number,
  successors: readonly Successor[],
  isKnown: (fieldId: number) => boolean,
): number | undefined {
  let id: number | undefined = fieldId;
  for (let steps = 0; id !== undefined && steps <= successors.length; steps++) {
    if (isKnown(id)) return id;
    id = successors.find(({ to }) => to === id)?.from;
  }
  return undefined;
}

/** What happened between two schemas, matched by field ID at every depth. Docs and defaults do not count. */
export function schemaChanges(
  before: StructType,
  after: StructType,
  successors: readonly Successor[] = [],
): SchemaChange[] {
  const changes: SchemaChange[] = [];
  const compare = (oldType: Type, newType: Type, parent: readonly string[]): void => {
    const old = new Map(childFields(oldType).map((field, position) => [field.id, { field, position }]));
    const pairs = childFields(newType).map((field) => ({
      field,
      match: old.get(predecessor(field.id, successors, (id) => old.has(id)) ?? -1),
    }));
    const kept = pairs.filter((pair) => pair.match);
    const keptIds = new Set(kept.map((pair) => pair.match!.field.id));
    for (const { field } of old.values())
      if (!keptIds.has(field.id)) changes.push({ kind: "drop", path: [...parent, field.name], field });
    const moved = movedItems(kept, (pair) => pair.match!.position);
    for (const pair of pairs) {
      const { field } = pair;
      const path = [...parent, field.name];
      const was = pair.match?.field;
      if (!was) {
        changes.push({ kind: "add", path, field });
        continue;
      }
      const note = (kind: Exclude<SchemaChange["kind"], "add" | "drop">): number =>
        changes.push({ kind, path, field, was });
      if (was.name !== field.name) note("rename");
      if (moved.has(pair)) note("move");
      if (was.required !== field.required) note(field.required ? "set-required" : "set-optional");
      if (was.id !== field.id) note("retype");
      else if (sameContainer(was.type, field.type)) compare(was.type, field.type, path);
      else if (!widens(was.type, field.type)) note("retype");
      else if (!widens(field.type, was.type)) note("widen");
    }
  };
  compare(before, after, []);
  return changes;
}

/** As the subject of a sentence: "Renaming amt to amount". */
export function describeChange(change: SchemaChange): string {
  const name = change.path.join(".");
  switch (change.kind) {
    case "add":
      return `Adding ${name}`;
    case "drop":
      return `Dropping ${name}`;
    case "rename":
      return `Renaming ${[...change.path.slice(0, -1), change.was.name].join(".")} to ${change.field.name}`;
    case "move":
      return `Moving ${name}`;
    case "widen":
      return `Widening ${name} from ${typeName(change.was.type)} to ${typeName(change.field.type)}`;
    case "retype":
      return `Changing ${name} from ${typeName(change.was.type)} to ${typeName(change.field.type)}`;
    case "set-required":
      return `Making ${name} required`;
    case "set-optional":
      return `Making ${name} optional`;
  }
}

/** A column as `add_column` and `add_table` show it. */
export function columnJson({ type, required }: Field, column: string): object {
  return { column, type: typeName(type), not_null: required };
}

/** A change as `_lake.schema_changes` and webhooks show it. */
export function changeJson(change: SchemaChange): { readonly kind: string; readonly [member: string]: unknown } {
  const { kind, field, path } = change;
  const column = path.join(".");
  if (!("was" in change)) return { kind: `${kind}_column`, ...columnJson(field, column) };
  if (kind === "rename") return { kind: "rename_column", column, from: change.was.name, to: field.name };
  if (kind === "move") return { kind: "move_column", column };
  if (kind === "widen" || kind === "retype")
    return { kind: "change_type", column, from: typeName(change.was.type), to: typeName(field.type) };
  return { kind: "change_not_null", column, from: change.was.required, to: field.required };
}
