import { explain, isLakeError } from "../../base/index.js";
import {
  type Connection,
  currentSnapshot,
  describeTables,
  type ListedTable,
  listTables,
  type Shape,
  type SourceSnapshot,
  sourceName,
} from "../../postgres/index.js";
import type { MirrorConfig } from "../api.js";
import type { NameBinding, TableRecord } from "../records.js";
import { bindFilter, bindOptions } from "./option-binding.js";
import { scrubbed, type TableOptions } from "./options.js";
import { TableChooser } from "./rules.js";

export interface ChosenTable {
  readonly listed: ListedTable;
  readonly shape: Shape;
  readonly rule: string;
  readonly options: TableOptions;
}

/** The tables that the config chooses, as the source's catalog has them under one snapshot. */
export interface Choice {
  readonly snapshot: SourceSnapshot;
  readonly existing: ReadonlySet<number>;
  readonly tables: ReadonlyMap<number, ChosenTable>;
  readonly bindings: readonly NameBinding[];
  readonly skipped: readonly string[];
}

export function isKeyless(shape: Shape): boolean {
  return shape.leaves.some((leaf) => !leaf.key);
}

/** A mistake in a new config is thrown. One that a migration has brought about since stops only its table. */
export async function chooseTables(
  db: Connection,
  config: MirrorConfig,
  bindings: readonly NameBinding[],
  records: ReadonlyMap<number, TableRecord>,
  isNewConfig = true,
): Promise<Choice> {
  const { snapshot, all, chooser, wanted, shapes } = await db.transaction(
    "ISOLATION LEVEL REPEATABLE READ",
    async () => {
      const [snapshot, all] = [await currentSnapshot(db), await listTables(db)];
      const chooser = new TableChooser(config.tables, bindings, all);
      const wanted = all.flatMap((listed) => {
        const rule = chooser.ruleFor(listed, records.get(listed.oid)?.rule)?.from;
        return rule === undefined ? [] : [{ listed, rule }];
      });
      return {
        snapshot,
        all,
        chooser,
        wanted,
        shapes: await describeTables(
          db,
          wanted.map(({ listed }) => listed.oid),
        ),
      };
    },
  );
  const tables = new Map<number, ChosenTable>();
  const skipped: string[] = [];
  const bound = wanted.map(({ listed, rule }) => {
    const [shape, earlier] = [shapes.get(listed.oid)!, records.get(listed.oid)?.options];
    return {
      listed,
      rule,
      shape,
      earlier,
      unfiltered: bindOptions(config, chooser, shape, rule, earlier, isNewConfig),
    };
  });
  const unknownColumns = chooser.unknownColumns([...shapes.values()]);
  for (const { listed, rule, shape, earlier, unfiltered } of bound) {
    const filtering = chooser.rulesFor(shape, rule).findLast(({ where }) => where);
    const unknown = unknownColumns.get(shape.oid);
    const binding = unknown ? Promise.reject(unknown) : bindFilter(db, filtering, shape, unfiltered, earlier);
    const options = await binding.catch((error: unknown): TableOptions => {
      if (isNewConfig || !isLakeError(error, "usage")) throw error;
      return { ...unfiltered, mistake: explain(error) };
    });
    // A filtered table's identity index no longer shows once it has REPLICA IDENTITY FULL.
    if (config.keyless === "skip" && isKeyless(shape) && !earlier?.where) skipped.push(sourceName(shape));
    else tables.set(shape.oid, { listed, shape: scrubbed(shape, options, config.maskKey), rule, options });
  }
  return { snapshot, existing: new Set(all.map(({ oid }) => oid)), tables, bindings: chooser.bindings, skipped };
}
