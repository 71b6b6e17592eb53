import { type LakeError, suggestion } from "../../base/index.js";
import {
  type ChangeReport,
  callOn,
  type Namespace,
  type Projection,
  placeName,
  projectTable,
  type ResolvedTable,
  resolveName,
  type StoredTable,
  spelledAs,
  suffixOf,
  type TableName,
} from "../../catalog/index.js";
import { MAIN_BRANCH } from "../../format/index.js";
import { errorAt, type Place } from "../syntax/place.js";
import type { Name } from "../syntax/statement.js";
import { quoteName, spell } from "../syntax/tokens.js";
import type { Context } from "./context.js";
import type { Amendment, Redo, Transaction, View } from "./transaction.js";

export type Table = ResolvedTable;
export type Relation =
  { readonly kind: "table"; readonly table: Table } | { readonly kind: "view"; readonly view: View };

export function label({ namespace, name }: TableName): string {
  return spell(...namespace, name);
}

/** Branches, also those with no snapshot yet, and tags. */
export function refsOf({ metadata, model }: StoredTable): Map<string, "branch" | "tag"> {
  const refs = new Map<string, "branch" | "tag">([[MAIN_BRANCH, "branch"]]);
  for (const { name } of model.branches) refs.set(name, "branch");
  for (const [name, { type }] of Object.entries(metadata.refs)) refs.set(name, type);
  return refs;
}

export function missingRef(
  stored: StoredTable,
  ref: string,
  place: Place | undefined,
  noun = "branch or tag",
): LakeError {
  const names = [...refsOf(stored)].filter(([, type]) => noun.includes(type)).map(([name]) => name);
  const fix = suggestion(ref, names) ?? (names.length > 0 ? `It has ${names.slice(0, 20).join(", ")}.` : undefined);
  return errorAt(place, "not-found", `${label(stored.name)} has no ${noun} ${ref}.`, fix);
}

export function project(stored: StoredTable, projection: Projection): Table | undefined {
  const metadata = projectTable(stored, projection);
  return (
    metadata && {
      name: { ...stored.name, name: stored.name.name + suffixOf(projection) },
      projection,
      metadata,
      stored,
    }
  );
}

/**
 * A branch or tag that the table has. Main has its latest schema here, even while the plain name is held at an older
 * one.
 */
export function onRef(stored: StoredTable, ref: string): Table {
  if (ref !== MAIN_BRANCH) return project(stored, { kind: "ref", ref })!;
  return { name: stored.name, projection: { kind: "table" }, metadata: stored.metadata, stored };
}

function pick<T extends { readonly name: TableName }>(
  entries: readonly T[],
  name: Name,
  home?: Namespace,
): T | undefined {
  const found = resolveName(entries, name.parts, home);
  if (found.length < 2) return found[0];
  const labels = found.map((entry) => label(entry.name));
  throw errorAt(
    name.place,
    "invalid",
    `${spell(...name.parts)} could mean ${labels.join(" or ")}.`,
    "Write the one that you mean in full.",
  );
}

function onlyBranch(stored: StoredTable, place: Place): Table {
  const branches = [...refsOf(stored)]
    .filter(([name, type]) => type === "branch" && name !== MAIN_BRANCH)
    .map(([name]) => name);
  if (branches.length === 1) return onRef(stored, branches[0]!);
  const { name } = stored;
  if (branches.length === 0)
    throw errorAt(
      place,
      "not-found",
      `${label(name)} has no branch.`,
      `Make one with: ${callOn(name, "create_branch", "experiment")}`,
    );
  throw errorAt(
    place,
    "invalid",
    `${label(name)} has several branches: ${branches.join(", ")}.`,
    `Name one, as in ${quoteName(`${name.name}@${branches[0]}`)}.`,
  );
}

/** `orders_v1`, `orders_master`, `orders_branch` or `orders@ref`. */
async function findProjection(
  transaction: Transaction,
  name: Name,
  home: Namespace | undefined,
): Promise<Table | undefined> {
  const last = name.parts.at(-1)!;
  for (const { index } of last.matchAll(/@(?=.)|_(?:v\d+|master|branch)$/gis)) {
    const entry = pick(await transaction.tables(), { ...name, parts: name.parts.with(-1, last.slice(0, index)) }, home);
    if (!entry) continue;
    const stored = await transaction.load(entry);
    const suffix = last[index] === "@" ? last.slice(index) : last.slice(index).toLowerCase();
    if (suffix === "_branch") return onlyBranch(stored, name.place);
    if (suffix[0] === "@" && !refsOf(stored).has(suffix.slice(1)))
      throw missingRef(stored, suffix.slice(1), name.place);
    if (suffix[0] === "@") return onRef(stored, suffix.slice(1));
    const projected = project(
      stored,
      suffix === "_master" ? { kind: "master" } : { kind: "version", version: Number(suffix.slice(2)) },
    );
    if (projected) return projected;
    const { versions } = stored.model;
    const live = versions.filter(({ retired }) => !retired).map(({ version }) => `${entry.name.name}_v${version}`);
    const retired = versions.some(({ version }) => `_v${version}` === suffix);
    const message = retired ? `${last} has been retired.` : `${label(entry.name)} has no version ${suffix.slice(2)}.`;
    throw errorAt(name.place, "not-found", message, `It has ${live.slice(-10).join(", ")}.`);
  }
  return undefined;
}

/** `home` is the namespace of the view in which the name stands. The session's branch plays no part. */
export async function findRelation(
  transaction: Transaction,
  name: Name,
  home?: Namespace,
): Promise<Relation | undefined> {
  const entry = pick(await transaction.tables(), name, home);
  if (entry) return { kind: "table", table: project(await transaction.load(entry), { kind: "table" })! };
  const view = pick(await transaction.views(), name, home);
  if (view) return { kind: "view", view: await transaction.loadView(view.name) };
  const table = await findProjection(transaction, name, home);
  return table && { kind: "table", table };
}

export async function missingRelation(transaction: Transaction, name: Name, noun = "table"): Promise<LakeError> {
  const known = [...(await transaction.tables()), ...(await transaction.views())].map((entry) => entry.name);
  const written = spell(...name.parts);
  const elsewhere = name.parts.length > 1 && known.find((each) => each.name === name.parts.at(-1));
  const near = elsewhere
    ? `Did you mean ${label(elsewhere)}?`
    : suggestion(
        written,
        known.map((each) => (name.parts.length > 1 ? label(each) : spell(each.name))),
      );
  const fix = near ?? (known.length > 0 ? "SHOW TABLES lists them." : "The lake has no tables yet.");
  return errorAt(name.place, "not-found", `There is no ${noun} ${written}.`, fix);
}

export async function resolveRelation(transaction: Transaction, name: Name, noun?: string): Promise<Relation> {
  const relation = await findRelation(transaction, name);
  if (!relation) throw await missingRelation(transaction, name, noun);
  return relation;
}

export async function resolveTable(transaction: Transaction, name: Name): Promise<Table> {
  const relation = await resolveRelation(transaction, name);
  if (relation.kind === "table") return relation.table;
  throw errorAt(name.place, "refused", `${label(relation.view.name)} is a view, not a table.`);
}

/** The session's branch of a table that was named plainly. Undefined if the table lacks it. */
export function onSessionBranch({ branch }: Context, table: Table): Table | undefined {
  if (branch === undefined || table.projection.kind !== "table") return table;
  return refsOf(table.stored).has(branch) ? onRef(table.stored, branch) : undefined;
}

/** The table as a statement that is not a query sees it: on the session's branch, which it must have. */
export async function resolveOnBranch(context: Context, name: Name): Promise<Table> {
  const table = await resolveTable(context.transaction, name);
  const branched = onSessionBranch(context, table);
  if (!branched) throw missingRef(table.stored, context.branch!, name.place, "branch");
  return branched;
}

/** The branch that a change to the table goes to. Undefined for main. */
export function branchOf({ projection }: Table): string | undefined {
  return projection.kind === "ref" && projection.ref !== MAIN_BRANCH ? projection.ref : undefined;
}

/** A table or a branch, with its latest schema even while its plain name is held at an older one. */
export async function resolveWritable(context: Context, name: Name): Promise<Table> {
  const table = await resolveOnBranch(context, name);
  const { projection, stored } = table;
  const isTag = projection.kind === "ref" && refsOf(stored).get(projection.ref) === "tag";
  if (isTag || projection.kind === "version" || projection.kind === "master") {
    const what = isTag ? "a tag" : "a schema version";
    throw errorAt(
      name.place,
      "refused",
      `${label(table.name)} is read-only: it is ${what} of ${label(stored.name)}.`,
      `Change ${spell(stored.name.name)} itself, or a branch.`,
    );
  }
  return onRef(stored, branchOf(table) ?? MAIN_BRANCH);
}

/** Stages a change to a table that `resolveWritable` gave. */
export function amend(
  { transaction }: Context,
  table: Table,
  amendment: Amendment,
  redo?: Redo,
): Promise<ChangeReport> {
  return transaction.amend(table.stored, branchOf(table), amendment, redo);
}

/** The same table or branch, with the changes staged since. */
export async function reload({ transaction }: Context, table: Table): Promise<Table> {
  return onRef(await transaction.load(table.stored), branchOf(table) ?? MAIN_BRANCH);
}

/** The stored table or the view that has this name, in any case. */
export async function holderOf(
  transaction: Transaction,
  { namespace, name }: TableName,
): Promise<Relation | undefined> {
  const isIt = (entry: { name: TableName }): boolean =>
    label(entry.name).toLowerCase() === label({ namespace, name }).toLowerCase();
  const [table] = spelledAs((await transaction.tables()).filter(isIt), name, (entry) => entry.name.name);
  if (table) return { kind: "table", table: onRef(await transaction.load(table), MAIN_BRANCH) };
  const view = (await transaction.views()).find(isIt);
  return view && { kind: "view", view: await transaction.loadView(view.name) };
}

export async function resolveNamespace(
  transaction: Transaction,
  name: Name,
  mayLack: boolean,
): Promise<Namespace | undefined> {
  const all = await transaction.namespaces();
  const [found] = spelledAs(all, name.parts.join("."), (namespace) => namespace.join("."));
  if (found || mayLack) return found;
  const written = spell(...name.parts);
  throw errorAt(
    name.place,
    "not-found",
    `There is no schema ${written}.`,
    suggestion(
      written,
      all.map((each) => spell(...each)),
    ),
  );
}

export async function newName(transaction: Transaction, { parts }: Name, home?: Namespace): Promise<TableName> {
  return placeName(await transaction.namespaces(), parts, home);
}
