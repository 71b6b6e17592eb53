import { LakeError } from "../../base/index.js";
import { type Properties, withoutProperties } from "../../format/index.js";
import type { NamespaceUpdate, Page, PageRequest } from "../model/catalog.js";
import { checkNamespace, MissingError, type Namespace, namespaceKey } from "../model/names.js";
import type { Sql } from "./database.js";
import { noteChange } from "./journal.js";
import { readPage } from "./paging.js";

async function findNamespace(sql: Sql, namespace: Namespace): Promise<Properties | undefined> {
  const query = sql.selectFrom("namespaces").select("properties").where("path", "=", namespaceKey(namespace));
  const row = await query.executeTakeFirst();
  return row && (JSON.parse(row.properties) as Properties);
}

export async function loadNamespace(sql: Sql, namespace: Namespace): Promise<Properties> {
  const properties = await findNamespace(sql, namespace);
  if (!properties) throw new MissingError("namespace", namespace.join("."));
  return properties;
}

/** Makes it and its ancestors, where they are missing. */
export async function ensureNamespace(sql: Sql, namespace: Namespace, properties: Properties = {}): Promise<void> {
  checkNamespace(namespace);
  const rows = namespace.map((_, level) => ({
    path: namespaceKey(namespace.slice(0, level + 1)),
    parent: namespaceKey(namespace.slice(0, level)),
    properties: JSON.stringify(level === namespace.length - 1 ? properties : {}),
  }));
  const made = await sql
    .insertInto("namespaces")
    .values(rows)
    .onConflict((conflict) => conflict.doNothing())
    .returning("path")
    .execute();
  for (const { path } of made) noteChange(sql, { kind: "namespaces", key: path });
}

export async function createNamespace(sql: Sql, namespace: Namespace, properties: Properties): Promise<void> {
  if (namespace.some((level) => level.includes("\x1f")))
    throw new LakeError("invalid", "A namespace cannot hold the character 0x1F, which separates its levels in URLs");
  if (await findNamespace(sql, namespace))
    throw new LakeError("already-exists", `Namespace already exists: ${namespace.join(".")}`);
  await ensureNamespace(sql, namespace, properties);
}

export async function listNamespaces(sql: Sql, parent: Namespace, page?: PageRequest): Promise<Page<Namespace>> {
  if (parent.length > 0) await loadNamespace(sql, parent);
  return readPage(page, async (fromKey, limit) => {
    const children = sql.selectFrom("namespaces").select("path").where("parent", "=", namespaceKey(parent));
    const rows = await children.where("path", ">=", fromKey).orderBy("path").limit(limit).execute();
    return rows.map(({ path }) => ({ key: path, items: [JSON.parse(path) as Namespace] }));
  });
}

export async function updateNamespace(
  sql: Sql,
  namespace: Namespace,
  updates: Properties,
  removals: readonly string[],
): Promise<NamespaceUpdate> {
  const both = removals.find((key) => Object.hasOwn(updates, key));
  if (both !== undefined) throw new LakeError("invalid", `The property ${both} cannot be both set and removed`);
  const old = await loadNamespace(sql, namespace);
  const properties = JSON.stringify({ ...withoutProperties(old, removals), ...updates });
  await sql.updateTable("namespaces").set({ properties }).where("path", "=", namespaceKey(namespace)).execute();
  noteChange(sql, { kind: "namespaces", key: namespaceKey(namespace) });
  const asked = [...new Set(removals)];
  return {
    updated: Object.keys(updates),
    removed: asked.filter((key) => Object.hasOwn(old, key)),
    missing: asked.filter((key) => !Object.hasOwn(old, key)),
  };
}

export async function dropNamespace(sql: Sql, namespace: Namespace): Promise<void> {
  await loadNamespace(sql, namespace);
  const path = namespaceKey(namespace);
  const inside =
    (await sql.selectFrom("entries").select("uuid").where("namespace", "=", path).limit(1).executeTakeFirst()) ??
    (await sql.selectFrom("namespaces").select("path").where("parent", "=", path).limit(1).executeTakeFirst());
  if (inside)
    throw new LakeError("conflict", `Namespace ${namespace.join(".")} is not empty`, {
      fix: "Drop its tables, views and namespaces first.",
    });
  await sql.deleteFrom("namespaces").where("path", "=", path).execute();
  noteChange(sql, { kind: "namespaces", key: path });
}

/** A catalog without one has no table or view, and as a rule has never had any. */
export async function hasNamespaces(sql: Sql): Promise<boolean> {
  return (await sql.selectFrom("namespaces").select("path").limit(1).executeTakeFirst()) !== undefined;
}
