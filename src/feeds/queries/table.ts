import { LakeError } from "../../base/index.js";
import { type Catalog, displayName, SYSTEM_NAMESPACE } from "../../catalog/index.js";
import { currentSnapshot } from "../../format/index.js";
import { historyIn } from "../../history/index.js";
import { type FedTable, fedTableOf, findFedTable } from "../tables/evolution.js";
import type { QueryConfig } from "./config.js";
import type { QueryRecord } from "./state.js";

/** The mirror's table, under whatever name it has by now, or the one that its first refresh fills. */
export async function mirrorTarget(
  catalog: Catalog,
  config: QueryConfig,
  record: QueryRecord | undefined,
  earlier?: FedTable,
): Promise<FedTable> {
  const refuse = (why: string): never => {
    throw new LakeError(
      "usage",
      `${config.places.to}: The mirror ${config.name} cannot fill ${displayName(config.to)}: ${why}.`,
      {
        fix: "Name another table under `to`.",
      },
    );
  };
  if (config.to.namespace[0] === SYSTEM_NAMESPACE) refuse(`${SYSTEM_NAMESPACE} holds Lake's own tables`);
  const own = record && (await catalog.findTableById(record.uuid));
  if (own && own.model.mirror?.mirror === config.name) {
    const isMoving =
      displayName(record.to) !== displayName(config.to) && displayName(own.name) !== displayName(config.to);
    if (isMoving && (await catalog.findTable(config.to))) refuse("another table has that name");
    return fedTableOf(own);
  }
  const target = await findFedTable(catalog, config.to, earlier);
  const { table } = target;
  // A catalog that was rebuilt from the warehouse knows the table's mirror, but has no record.
  if (table?.model.mirror?.mirror === config.name) return target;
  if (table?.model.mirror) refuse(`the mirror ${table.model.mirror.mirror} keeps it`);
  if (table && historyIn(table.metadata)) refuse("it is the history of a mirrored table");
  if (table && table.uuid !== record?.uuid && currentSnapshot(table.metadata))
    refuse("it has rows that are not the mirror's");
  return target;
}
