import { count } from "../../base/index.js";
import { type ListedTable, type OtherTable, type SourceName, sourceName } from "../../postgres/index.js";

const WHY: Readonly<Record<OtherTable["kind"] | "keyless", string>> = {
  unlogged: "it is unlogged, so its changes are not in the log. A query mirror can follow it",
  foreign: "it is a foreign table, so its changes are not in the log. A query mirror can follow it",
  materialized: "it is a materialized view, so its changes are not in the log. A query mirror can follow it",
  distributed: "Citus keeps its rows in shards, so its changes are not in this log. A query mirror can follow it",
  partition: "it is a partition, which is mirrored only as part of its table, and tables: does not choose that",
  keyless: "it has no usable key, and the mirror has keyless: skip",
};

export function leftOut(table: SourceName, why: keyof typeof WHY): string {
  return `${sourceName(table)} is left out: ${WHY[why]}.`;
}

/** The application sees an inheritance parent with its children's rows, and the lake does not. */
export function inheritanceWarnings(parent: ListedTable, isMirrored: (oid: number) => boolean): string[] {
  if (parent.children.length === 0) return [];
  const missing = parent.children.filter((oid) => !isMirrored(oid)).length;
  const where =
    missing === 0
      ? "Each child is a lake table of its own."
      : `Lake does not mirror ${missing} of them: choose those under tables:, or follow the parent with a query mirror.`;
  return [
    `${sourceName(parent)} has only its own rows in the lake, and not those of the ${count(parent.children.length, "table")} that inherit from it. ${where}`,
  ];
}
