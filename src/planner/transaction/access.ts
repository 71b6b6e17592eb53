import { LakeError } from "../../base/index.js";
import { displayName, type Namespace, SYSTEM_NAMESPACE, type TableName, writePaths } from "../../catalog/index.js";
import type { TableUpdate } from "../../format/index.js";

/**
 * What a session may reach. `Directory` hides the tables and views that it may not read, `Transaction` refuses the
 * changes that it may not make, and `Query` confines DuckDB to the folders of the tables that a statement names.
 */
export interface Access {
  mayRead(namespace: Namespace): boolean;
  /** The empty namespace stands for the whole lake. */
  mayWrite(namespace: Namespace): boolean;
  /** Whether queries may read this machine's files, as in `FROM 'orders.csv'`. */
  readonly localFiles: boolean;
}

/** For someone at the command line, who can open the same files anyway. */
export const FULL_ACCESS: Access = { mayRead: () => true, mayWrite: () => true, localFiles: true };

export function checkMayWrite(access: Access, name: TableName): void {
  if (name.namespace[0] === SYSTEM_NAMESPACE)
    throw new LakeError("refused", `The schema ${SYSTEM_NAMESPACE} holds Lake's own tables, and is read-only.`);
  if (!access.mayWrite(name.namespace))
    throw new LakeError("refused", `This session may not change ${displayName(name)}.`);
}

/** Whoever says where a table's files go gets to write there, which only a writer of the whole lake may. */
export function checkMayPlace(access: Access, updates: readonly TableUpdate[]): void {
  const [place] = updates.flatMap((update) => (update.action === "set-properties" ? writePaths(update.updates) : []));
  if (place !== undefined && !access.mayWrite([]))
    throw new LakeError("refused", `Choosing a location (${place}) needs the right to write in all namespaces.`);
}
