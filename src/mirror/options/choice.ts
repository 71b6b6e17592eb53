import { explain, isLakeError, LakeError } from "../../base/index.js";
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
import { destination } from "../records.js";
import { inheritanceWarnings, leftOut } from "./left-out.js";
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
  /** One for each table that a pattern matches, and that the lake will not have, or not with all its rows. */
  readonly warnings: readonly string[];
}

export function isKeyless(shape: Shape): boolean {
  return shape.leaves.some((leaf) => !leaf.key);
}

function checkDistinctNames(config: MirrorConfig, tables: Iterable<ChosenTable>): void {
  const claims = new Map<string, ChosenTable>();
  for (const table of tables) {
    const name = sourceName(destination({ name: table.shape, options: table.options }));
    const other = claims.get(name);
    claims.set(name, table);
    if (!other) continue;
    const { rule } = table.options.to ? table : other;
    const place = config.tables.findLast(({ from }) => from === rule)?.place;
    throw new LakeError(
      "usage",
      `${place}: ${sourceName(other.shape)} and ${sourceName(table.shape)} both go to ${name}.`,
      {
        fix: "A lake table mirrors one source table. Give each a name of its own, and join them in a view.",
      },
    );
  }
}

/** A mistake in a new config is thrown. One that a migration has brought about since stops only its table. */
export async function chooseTables(
  db: Connection,
  config: MirrorConfig,
  bindings: readonly NameBinding[],
  records: ReadonlyMap<number, TableRecord>,
  isNewConfig = true,
): Promise<Choice> {
  const { snapshot, all, others, chooser, wanted, shapes } = await db.transaction(
    "ISOLATION LEVEL REPEATABLE READ",
    async () => {
      const [snapshot, { tables: all, others }] = [await currentSnapshot(db), await listTables(db)];
      const chooser = new TableChooser(config.tables, bindings, all);
      const wanted = all.flatMap((listed) => {
        const rule = chooser.ruleFor(listed, records.get(listed.oid)?.rule)?.from;
        return rule === undefined ? [] : [{ listed, rule }];
      });
      return {
        snapshot,
        all,
        others,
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
  const warnings: string[] = [];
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
    if (config.keyless === "skip" && isKeyless(shape) && !earlier?.where) warnings.push(leftOut(shape, "keyless"));
    else tables.set(shape.oid, { listed, shape: scrubbed(shape, options, config.maskKey), rule, options });
  }
  if (isNewConfig) checkDistinctNames(config, tables.values());
  // A table that `!` leaves out takes its partitions with it, which needs no word.
  const matcher = new TableChooser(
    config.tables.filter(({ leaveOut }) => !leaveOut),
    chooser.bindings,
    all,
  );
  const matched = new Set(all.filter((table) => tables.has(table.oid) || matcher.ruleFor(table)).map(({ oid }) => oid));
  for (const other of others)
    if (!matched.has(other.root ?? 0) && chooser.ruleFor(other)) warnings.push(leftOut(other, other.kind));
  for (const { listed } of tables.values()) warnings.push(...inheritanceWarnings(listed, (oid) => tables.has(oid)));
  return { snapshot, existing: new Set(all.map(({ oid }) => oid)), tables, bindings: chooser.bindings, warnings };
}
