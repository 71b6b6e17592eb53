import { callOn, type Namespace } from "../../catalog/index.js";
import { forbidsCleanUp, Purger } from "../../table-files/index.js";
import { errorAt, type Place } from "../syntax/place.js";
import type { Statement } from "../syntax/statement.js";
import { spell } from "../syntax/tokens.js";
import type { Context } from "../transaction/context.js";
import {
  findRelation,
  holderOf,
  label,
  missingRelation,
  newName,
  refsOf,
  resolveNamespace,
  resolveTable,
  type Table,
} from "../transaction/directory.js";
import { viewsNaming } from "./views.js";

function checkWholeTable({ branch }: Context, { name, stored, projection }: Table, place: Place): void {
  if (branch !== undefined)
    throw errorAt(
      place,
      "refused",
      `This would change ${label(stored.name)} with all of its branches.`,
      "Leave out --branch.",
    );
  if (projection.kind === "table") return;
  const ending =
    projection.kind === "ref"
      ? callOn(stored.name, `drop_${refsOf(stored).get(projection.ref)}`, projection.ref)
      : projection.kind === "version" && callOn(stored.name, "retire_version", projection.version);
  throw errorAt(
    place,
    "refused",
    `${label(name)} is not a table of its own: it only shows ${label(stored.name)}.`,
    ending ? `To end it: ${ending}` : undefined,
  );
}

async function viewNotes({ transaction }: Context, { name }: Table): Promise<string[]> {
  return (await viewsNaming(transaction, name, name.name)).map(
    (view) => `the view ${label(view)} names ${name.name}, and may need replacing`,
  );
}

export async function renameTable(context: Context, statement: Statement<"rename-table">): Promise<void> {
  const { transaction } = context;
  const table = await resolveTable(transaction, statement.table);
  checkWholeTable(context, table, statement.table.place);
  const to = await newName(transaction, statement.to, table.name.namespace);
  const holder = await holderOf(transaction, to);
  if (holder && (holder.kind === "view" || holder.table.stored.uuid !== table.stored.uuid))
    throw errorAt(statement.to.place, "already-exists", `There is already a ${holder.kind} ${label(to)}.`);
  const notes = [
    `breaks queries that name ${spell(table.name.name)}; no version protects them`,
    ...(await viewNotes(context, table)),
  ];
  await transaction.renameTable(table.stored, to);
  transaction.note({ subject: label(table.name), verb: "rename", detail: `table → ${label(to)}`, notes });
}

async function dropTable(context: Context, table: Table, { name: { place }, purge }: Statement<"drop">): Promise<void> {
  const { transaction, io } = context;
  checkWholeTable(context, table, place);
  const { location } = table.stored.metadata;
  if (purge) {
    if (forbidsCleanUp(table.stored))
      throw errorAt(
        place,
        "refused",
        `${label(table.name)} has gc.enabled = false, so its files may belong to another table.`,
        "Leave out PURGE.",
      );
    transaction.catalog.checkLocation(location);
    transaction.onCommit(async () => void (await new Purger(transaction.catalog, io.storage).purge(table.stored)));
  }
  const notes = [...(purge ? [] : [`its files stay in ${location}`]), ...(await viewNotes(context, table))];
  await transaction.renameTable(table.stored, undefined);
  transaction.note({
    subject: label(table.name),
    verb: "drop",
    detail: "table",
    cost: purge ? "deletes its files" : undefined,
    notes,
  });
}

async function dropNamespace({ transaction }: Context, namespace: Namespace, place: Place): Promise<void> {
  const subject = spell(...namespace);
  const within = (other: Namespace): boolean => namespace.every((level, index) => level === other[index]);
  const held = [
    ...[...(await transaction.tables()), ...(await transaction.views())].flatMap(({ name }) =>
      within(name.namespace) ? [label(name)] : [],
    ),
    ...(await transaction.namespaces()).flatMap((other) =>
      within(other) && other.length > namespace.length ? [spell(...other)] : [],
    ),
  ];
  if (held.length > 0)
    throw errorAt(
      place,
      "refused",
      `The schema ${subject} still holds ${held.slice(0, 5).join(", ")}${held.length > 5 ? " and more" : ""}.`,
      "Drop those first.",
    );
  transaction.changeNamespace({ kind: "drop", namespace });
  transaction.note({ subject, verb: "drop", detail: "schema" });
}

export async function drop(context: Context, statement: Statement<"drop">): Promise<void> {
  const { transaction } = context;
  const { what, name, ifExists } = statement;
  const skip = (): void =>
    transaction.note({ subject: spell(...name.parts), verb: "skip", detail: `there is no such ${what}`, cost: "" });
  if (what === "schema") {
    const namespace = await resolveNamespace(transaction, name, ifExists);
    return namespace ? dropNamespace(context, namespace, name.place) : skip();
  }
  const relation = await findRelation(transaction, name);
  if (!relation && ifExists) return skip();
  if (!relation) throw await missingRelation(transaction, name, what);
  if (relation.kind !== what)
    throw errorAt(
      name.place,
      "refused",
      `${spell(...name.parts)} is a ${relation.kind}, not a ${what}.`,
      `Use DROP ${relation.kind.toUpperCase()}.`,
    );
  if (relation.kind === "table") return dropTable(context, relation.table, statement);
  transaction.changeView({ name: relation.view.name, definition: undefined });
  transaction.note({ subject: label(relation.view.name), verb: "drop", detail: "view" });
}

export async function createNamespace(
  { transaction }: Context,
  { namespace: name, ifExists }: Statement<"create-namespace">,
): Promise<void> {
  const existing = await resolveNamespace(transaction, name, true);
  const subject = spell(...(existing ?? name.parts));
  if (existing && ifExists === "skip")
    return transaction.note({ subject, verb: "skip", detail: "the schema exists already", cost: "" });
  if (existing) throw errorAt(name.place, "already-exists", `There is already a schema ${subject}.`);
  transaction.changeNamespace({ kind: "create", namespace: name.parts });
  transaction.note({ subject, verb: "create", detail: "schema" });
}
