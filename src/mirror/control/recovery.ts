import type { StateRow } from "../../catalog/index.js";
import type { Progress, SourceRecord } from "../state/records.js";

function kindOf({ key }: StateRow): string | undefined {
  return /^mirror\/[^/]+\/([a-z]+)/.exec(key)?.[1];
}

/**
 * State as a recovered catalog should have it. A mirror goes on from its position if the slot still reaches back that
 * far, which it checks itself. It copies every table again if the position is missing, or a copy was under way, whose
 * files are not kept.
 */
export function recoveredMirrorState(rows: readonly StateRow[]): StateRow[] {
  const prefixOf = ({ key }: StateRow): string => key.split("/", 2).join("/");
  const having = (...kinds: string[]): Set<string> =>
    new Set(rows.filter((row) => kinds.includes(kindOf(row) ?? "")).map(prefixOf));
  const [positioned, copying] = [having("progress"), having("spool", "copy")];
  return rows.flatMap((row) => {
    const kind = kindOf(row) ?? "";
    if (["spool", "copy", "health", "answer"].includes(kind)) return [];
    const prefix = prefixOf(row);
    if (kind !== "source" || (positioned.has(prefix) && !copying.has(prefix))) return [row];
    const source: SourceRecord = { ...(JSON.parse(row.value) as SourceRecord), ready: false };
    const progress = { position: "0/0", reconciled: "0/0", behind: [] } satisfies Progress;
    return [
      { key: row.key, value: JSON.stringify(source) },
      ...(positioned.has(prefix) ? [] : [{ key: `${prefix}/progress`, value: JSON.stringify(progress) }]),
    ];
  });
}
