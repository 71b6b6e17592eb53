import { LakeError } from "../../base/index.js";
import { type Field, type Properties, typeName } from "../../format/index.js";
import { describeChange, type SchemaChange, type Successor, widens } from "./schema-changes.js";

export const COMPATIBILITIES = ["backward", "forward", "full", "none"] as const;
export const BREAKING_POLICIES = ["warn", "block"] as const;

export type Compatibility = (typeof COMPATIBILITIES)[number];
export type OnBreaking = (typeof BREAKING_POLICIES)[number];

export const COMPATIBILITY_PROPERTY = "lake.compatibility";
export const ON_BREAKING_PROPERTY = "lake.on-breaking";

export interface Policy {
  readonly compatibility: Compatibility;
  readonly onBreaking: OnBreaking;
}

export interface Verdict {
  readonly change: SchemaChange;
  /** Under the table's mode. With `block`, such a change is refused, or held back if it comes from the source. */
  readonly breaks: boolean;
  /** Who notices, such as "queries that name amt". Set when it breaks, and for every drop. */
  readonly whom?: string | undefined;
  /** The version that they can read instead, if one protects them. */
  readonly protectedBy?: number | undefined;
  /** All of the above, in whole sentences. Set together with `whom`. */
  readonly warning?: string | undefined;
}

const BREAKS_UNDER: Readonly<Record<SchemaChange["kind"], readonly Compatibility[]>> = {
  drop: [],
  widen: [],
  move: [],
  "set-optional": [],
  add: ["forward", "full"],
  "set-required": ["forward", "full"],
  rename: ["backward", "forward", "full"],
  retype: ["backward", "forward", "full"],
};

function choice<T extends string>(properties: Properties, key: string, choices: readonly T[]): T | undefined {
  const value = properties[key]?.toLowerCase() as T | undefined;
  if (value === undefined || choices.includes(value)) return value;
  throw new LakeError("invalid", `The property ${key} must be one of ${choices.join(", ")}, not "${properties[key]}"`);
}

/** A table's properties override the catalog's defaults. */
export function policyOf(properties: Properties, defaults: Policy): Policy {
  return {
    compatibility: choice(properties, COMPATIBILITY_PROPERTY, COMPATIBILITIES) ?? defaults.compatibility,
    onBreaking: choice(properties, ON_BREAKING_PROPERTY, BREAKING_POLICIES) ?? defaults.onBreaking,
  };
}

/** No version keeps a table's old name, so to its readers a rename is as breaking as that of a column. */
export function tableRenameBreaks(compatibility: Compatibility): boolean {
  return BREAKS_UNDER.rename.includes(compatibility);
}

function whomItBreaks(change: SchemaChange): string {
  const name = change.path.join(".");
  if (change.kind === "rename") return `queries that name ${change.was.name}`;
  if (change.kind === "drop") return `queries that name ${name}`;
  if (change.kind === "add") return "readers that expect exactly the old columns";
  if (change.kind === "set-required") return `writers that leave ${name} NULL`;
  return `readers that expect the old type of ${name}`;
}

interface Previous {
  readonly table: string;
  /** The version that the changes start from. */
  readonly version: number;
  /** Those that are cast back leave it their old types. */
  readonly successors?: readonly Successor[];
  /** The fields that it has lost by now. By default, those that the changes drop. */
  readonly dropped?: readonly { readonly path: readonly string[]; readonly field: Field }[];
}

/** Queries go by name, so a new column under a dropped one's name is a type change to them, if its type differs. */
function asQueriesSeeIt(change: SchemaChange, dropped: NonNullable<Previous["dropped"]>): SchemaChange {
  if (change.kind !== "add") return change;
  const was = dropped.find(({ path }) => path.join("\0") === change.path.join("\0"))?.field;
  const { type } = change.field;
  if (!was || typeName(was.type) === typeName(type) || widens(was.type, type)) return change;
  return { ...change, kind: "retype", was };
}

/** The one rule, for SQL, REST clients and the source. */
export function judgeChanges(
  changes: readonly SchemaChange[],
  compatibility: Compatibility,
  previous: Previous,
): Verdict[] {
  const dropped = previous.dropped ?? changes.filter(({ kind }) => kind === "drop");
  return changes.map((change) => {
    const seen = asQueriesSeeIt(change, dropped);
    const breaks = BREAKS_UNDER[seen.kind].includes(compatibility);
    if (!breaks && change.kind !== "drop") return { change, breaks };
    const whom = whomItBreaks(seen);
    const isCastBack = previous.successors?.some(({ to, castsBack }) => to === change.field.id && castsBack);
    const followsTable = change.kind === "set-required" || (change.kind === "retype" && !isCastBack);
    const protectedBy = followsTable ? undefined : previous.version;
    const advice = protectedBy
      ? `They can read ${previous.table}_v${protectedBy} instead.`
      : "No version protects them.";
    return { change, breaks, whom, protectedBy, warning: `${describeChange(seen)} breaks ${whom}. ${advice}` };
  });
}
