import { explain, isLakeError, LakeError } from "../../base/index.js";
import {
  type Connection,
  currentSnapshot,
  describeTables,
  type ListedTable,
  listAllTables,
  listTables,
  type Shape,
  type SourceSnapshot,
  sourceName,
} from "../../postgres/index.js";
import type { MirrorConfig } from "../model/api.js";
import { wantsWholeRows } from "../options/computations.js";
import { bindExpressions } from "../options/expression-binding.js";
import { scrubbed, twinWarnings } from "../options/hiding.js";
import { byName, type Lineage, lineageWarning, type Traced, traceLineage } from "../options/lineage.js";
import { aliasesOf, bindOptions } from "../options/option-binding.js";
import type { TableOptions } from "../options/options.js";
import { holdsBack, type NameBinding, TableChooser } from "../options/rules.js";
import type { SourceRecord, TableRecord } from "../state/records.js";
import { destination } from "../state/records.js";
import { inheritanceWarnings, leftOut } from "./left-out.js";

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
  readonly lineage: readonly Lineage[];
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

/** What the mirror has found out about the source's tables so far. */
type Known = Partial<Pick<SourceRecord, "bindings" | "lineage" | "newestOid">> & {
  readonly formerLineage?: readonly Lineage[] | undefined;
};

async function lineageOf(
  db: Connection,
  { tables: rules }: MirrorConfig,
  chooser: TableChooser,
  known: Known | undefined,
  records: ReadonlyMap<number, TableRecord>,
): Promise<Traced> {
  const hiding = rules.filter((rule) => rule.leaveOut || holdsBack(rule));
  const tables = hiding.length > 0 ? await listAllTables(db) : [];
  return traceLineage(tables, {
    hides: (from) => hiding.some((rule) => rule.from === from),
    known: known?.lineage ?? byName(known?.formerLineage ?? [], tables),
    newestOid: known?.newestOid ?? Number.POSITIVE_INFINITY,
    isMirrored: (oid) => records.has(oid),
    ownEntries: (table) => chooser.ownEntries(table),
    leavesOutMany: (from) => from.includes("*") && rules.some((rule) => rule.leaveOut && rule.from === from),
  });
}

/** A mistake in a new config is thrown. One that a migration has brought about since stops only its table. */
export async function chooseTables(
  db: Connection,
  config: MirrorConfig,
  known: Known | undefined,
  records: ReadonlyMap<number, TableRecord>,
  isNewConfig = true,
): Promise<Choice> {
  const { snapshot, all, others, chooser, traced, wanted, shapes } = await db.transaction(
    "ISOLATION LEVEL REPEATABLE READ",
    async () => {
      const [snapshot, { tables: all, others }] = [await currentSnapshot(db), await listTables(db)];
      const chooser = new TableChooser(config.tables, known?.bindings ?? [], all);
      const traced = await lineageOf(db, config, chooser, known, records);
      // Those that have been dropped since still tell their twins which columns were hidden.
      chooser.inherit(
        [...(known?.lineage ?? []).map((each) => ({ ...each, inherited: [] })), ...traced.lineage],
        traced.lookalikes,
      );
      const wanted = all.flatMap((listed) => {
        const rule = chooser.ruleFor(listed, records.get(listed.oid)?.rule)?.from;
        return rule === undefined ? [] : [{ listed, rule }];
      });
      const oids = wanted.map(({ listed }) => listed.oid);
      return { snapshot, all, others, chooser, traced, wanted, shapes: await describeTables(db, oids) };
    },
  );
  const tables = new Map<number, ChosenTable>();
  const warnings: string[] = [];
  const lineage = new Map(traced.lineage.map((table) => [table.oid, table]));
  // What a table only inherits was not written for it, so it is no mistake in the config if that does not suit it.
  const isStrict = (oid: number): boolean => isNewConfig && !lineage.get(oid)?.inherited.length;
  const noteAliases = (shape: Shape, options: TableOptions): void => {
    const table = lineage.get(shape.oid);
    if (table) table.aliases = aliasesOf(shape, options, table.aliases);
  };
  // Origins first, which are as a rule the older.
  const bound = wanted
    .toSorted((a, b) => a.listed.oid - b.listed.oid)
    .map(({ listed, rule }) => {
      const [shape, record] = [shapes.get(listed.oid)!, records.get(listed.oid)];
      const unfiltered = bindOptions(config, chooser, shape, rule, record, isStrict(shape.oid));
      noteAliases(shape, unfiltered);
      return { listed, rule, shape, earlier: record?.options, unfiltered };
    });
  const unknownColumns = chooser.unknownColumns([...shapes.values()]);
  for (const { listed, rule, shape, earlier, unfiltered } of bound) {
    const unknown = unknownColumns.get(shape.oid);
    const aliases = chooser.aliasesFor(shape, !earlier);
    const terms = { db, shape, rules: chooser.rulesFor(shape, rule), earlier, aliases, isStrict: isStrict(shape.oid) };
    const binding = unknown ? Promise.reject(unknown) : bindExpressions(unfiltered, terms);
    const options = await binding.catch((error: unknown): TableOptions => {
      if (isStrict(shape.oid) || !isLakeError(error, "usage")) throw error;
      return { ...unfiltered, mistake: explain(error) };
    });
    noteAliases(shape, options);
    // A table's identity index no longer shows once it has REPLICA IDENTITY FULL.
    if (config.keyless === "skip" && isKeyless(shape) && !(earlier && wantsWholeRows(shape, earlier)))
      warnings.push(leftOut(shape, "keyless"));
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
  for (const { listed, shape, options } of tables.values())
    warnings.push(
      ...inheritanceWarnings(listed, (oid) => tables.has(oid)),
      ...twinWarnings(sourceName(shape), shape, options),
    );
  for (const table of traced.lineage.filter(({ oid }) => matched.has(oid)))
    warnings.push(...lineageWarning(table, !shapes.has(table.oid)));
  const existing = new Set(all.map(({ oid }) => oid));
  const inOrder = new Map(all.flatMap(({ oid }) => (tables.has(oid) ? [[oid, tables.get(oid)!] as const] : [])));
  return { snapshot, existing, tables: inOrder, bindings: chooser.bindings, lineage: traced.lineage, warnings };
}
