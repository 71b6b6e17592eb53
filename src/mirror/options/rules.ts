import { isDeepStrictEqual } from "node:util";
import {
  decidingEntry,
  LakeError,
  type Pieces,
  parseTablePattern,
  suggestion,
  type TablePattern,
} from "../../base/index.js";
import { SYSTEM_NAMESPACE } from "../../catalog/index.js";
import { type Shape, type SourceName, sourceName } from "../../postgres/index.js";
import type { TableRule } from "../model/api.js";
import type { Outline } from "./likeness.js";
import type { Alias, Lineage, OwnEntries, Traced } from "./lineage.js";
import { chosenColumn } from "./options.js";

/** What a name in `tables:` was first seen to mean. */
export interface NameBinding {
  readonly from: string;
  readonly oid: number;
  readonly column?: string;
  readonly attnum?: number;
}

const STAR: Pieces = ["", ""];

type Table = SourceName & { readonly oid: number };

interface Pattern extends TablePattern {
  readonly rule: TableRule;
  readonly leaveOut: boolean;
  readonly to: Partial<SourceName> | undefined;
}

function compile(rule: TableRule): Pattern {
  const pattern = parseTablePattern(rule.from);
  if (!pattern || pattern.isNested) {
    throw new LakeError("usage", `${rule.place}: ${rule.from} is not a table pattern.`, {
      fix: 'Write schema.table, with * for any characters, and "double quotes" around a name that holds a dot.',
    });
  }
  return { ...pattern, rule, leaveOut: rule.leaveOut, to: destination(rule, pattern.name.length === 1) };
}

/** The parts of `to:` that are not a lone star. */
function destination({ to, from, place }: TableRule, namesOneTable: boolean): Pattern["to"] {
  if (to === undefined) return undefined;
  const { schema = STAR, name = STAR, isNested: isMalformed = true } = parseTablePattern(to) ?? {};
  const fixed = Object.entries({ schema, name }).filter(([, pieces]) => !isDeepStrictEqual(pieces, STAR));
  const parts: Partial<SourceName> = Object.fromEntries(fixed.map(([key, pieces]) => [key, pieces[0]]));
  if (
    isMalformed ||
    fixed.some(([, pieces]) => pieces.length !== 1) ||
    (parts.name && !namesOneTable) ||
    parts.schema === SYSTEM_NAMESPACE
  ) {
    throw new LakeError("usage", `${place}: ${from} cannot go to ${to}.`, {
      fix: `Write schema.table for one table, or schema.* for several. The schema ${SYSTEM_NAMESPACE} is Lake's own.`,
    });
  }
  return parts;
}

export function namedColumns({
  types,
  exclude = [],
  columns = [],
  mask = new Map(),
  partitionBy = [],
  compute = [],
  oldColumns = [],
}: TableRule): string[] {
  const hiding = [...exclude, ...mask.keys()].filter((name) => !name.includes("*"));
  const shaping = [...types.keys(), ...partitionBy.map(({ column }) => column)];
  const ofSource = shaping.filter((column) => !compute.some(([name]) => name === column));
  return [...ofSource, ...hiding, ...columns, ...oldColumns.map(([name]) => name)];
}

export function holdsBack({ exclude, mask, columns, where }: TableRule): boolean {
  return Boolean(exclude?.length || mask?.size || columns || where);
}

/** Applies a mirror's `tables:` to the source's tables. */
export class TableChooser {
  /** Those it was given, and those that it has made since. */
  readonly bindings: NameBinding[];
  private readonly patterns: readonly Pattern[];
  private lineage = new Map<number, Lineage>();
  private lookalikes: Traced["lookalikes"] = new Map();

  /** Throws for a rule that names a table which has never existed. */
  constructor(rules: readonly TableRule[], bindings: readonly NameBinding[], tables: readonly Table[]) {
    this.patterns = rules.map(compile);
    const existing = new Set(tables.map(({ oid }) => oid));
    const wanted = bindings.filter(({ from }) => rules.some((rule) => rule.from === from));
    // Of a name's dropped tables, one binding is enough to show that it did exist.
    this.bindings = wanted.filter(
      (binding, index) =>
        existing.has(binding.oid) ||
        !wanted.some((other, at) => at > index && other.from === binding.from && other.column === binding.column),
    );
    for (const { rule, matches } of this.patterns.filter(({ exact }) => exact)) {
      const table = tables.find(matches);
      const latest = this.bindings.findLast(({ from, column }) => from === rule.from && !column);
      if (table && latest?.oid !== table.oid) this.bindings.push({ from: rule.from, oid: table.oid });
      if (this.bindings.some(({ from }) => from === rule.from)) continue;
      throw new LakeError("usage", `${rule.place}: the source has no table ${rule.from}.`, {
        fix:
          suggestion(rule.from, tables.map(sourceName)) ??
          "Views, partitions and unlogged tables cannot be named. To wait for a future table, use a pattern with *.",
      });
    }
  }

  /** From now on, partitions, children and twins also get what hides their origins. */
  inherit(lineage: readonly Lineage[], lookalikes: Traced["lookalikes"] = new Map()): this {
    this.lineage = new Map(lineage.map((table) => [table.oid, table]));
    this.lookalikes = lookalikes;
    return this;
  }

  /** The rule that has the table mirrored, if any. `current` is the `from` of the one that did so far. */
  ruleFor(table: Table, current?: string): TableRule | undefined {
    const rule = decidingEntry(this.applying(table, current))?.rule;
    return rule?.leaveOut || this.inherited(table).some(({ leaveOut }) => leaveOut) ? undefined : rule;
  }

  ownEntries(table: Table): OwnEntries {
    const applying = this.applying(table, undefined);
    const deciding = decidingEntry(applying);
    const hiding = deciding?.leaveOut ? [deciding.rule] : applying.map(({ rule }) => rule).filter(holdsBack);
    return { hiding: hiding.map(({ from }) => from), isNamed: deciding?.exact === true };
  }

  originsOf({ oid }: Table): Lineage[] {
    const origins = (this.lineage.get(oid)?.origins ?? []).flatMap((origin) => this.lineage.get(origin.oid) ?? []);
    // A partition that has partitions keeps no columns of its own.
    return origins.flatMap((origin) => (origin.columns.length > 0 ? origin : this.originsOf(origin)));
  }

  /** The names that the config's columns have had in the table's origins and, while it is new to the mirror, in itself. */
  aliasesFor(table: Table, isNew: boolean): Alias[] {
    const own = isNew ? this.lineage.get(table.oid) : undefined;
    return [...(own ? [own] : []), ...this.originsOf(table)].flatMap(({ aliases }) => aliases);
  }

  lookalikesOf({ oid }: Table): readonly Outline[] | undefined {
    return this.lookalikes.get(oid);
  }

  /** The rules whose options apply to a mirrored table, the most specific last. One that holds data back binds to it. */
  rulesFor(table: Table, current: string): TableRule[] {
    const applying = this.applying(table, current).filter(({ rule }) => !rule.leaveOut);
    for (const { rule } of applying) {
      if (holdsBack(rule) && !this.isBound(rule, table)) this.bindings.push({ from: rule.from, oid: table.oid });
    }
    const own = applying.sort((a, b) => Number(a.exact) - Number(b.exact)).map(({ rule }) => rule);
    const hidingPart = (rule: TableRule): TableRule => ({
      ...rule,
      to: undefined,
      types: new Map(),
      partitionBy: undefined,
      compute: undefined,
      oldColumns: undefined,
    });
    return [...own, ...this.inherited(table).filter(holdsBack).map(hidingPart)];
  }

  /** What `to:` fixes of a table's name. A table that has handed its name in the source to another hands this on too. */
  destinationOf(table: Table, current: string): Partial<SourceName> | undefined {
    const isHeir = ({ from }: TableRule): boolean =>
      !this.patterns.some(({ rule, exact }) => exact && rule.from === from) ||
      (this.bindings.findLast((binding) => binding.from === from && !binding.column)?.oid ?? table.oid) === table.oid;
    const rule = this.rulesFor(table, current).findLast((candidate) => candidate.to && isHeir(candidate));
    return rule && compile(rule).to;
  }

  /** By table, the error for a column that its rule names, and none of the rule's tables has ever had. Bind all first. */
  unknownColumns(shapes: readonly Shape[]): Map<number, LakeError> {
    const errors = new Map<number, LakeError>();
    for (const { rule, matches } of this.patterns) {
      const tables = shapes.filter((shape) => matches(shape) || this.isBound(rule, shape));
      for (const column of tables.length > 0 ? namedColumns(rule) : []) {
        if (this.bindings.some((binding) => binding.from === rule.from && binding.column === column)) continue;
        const names = tables.flatMap((shape) => shape.columns.map(({ name }) => name));
        const error = new LakeError("usage", `${rule.place}: ${rule.from} has no column ${column}.`, {
          fix: suggestion(column, names),
        });
        for (const { oid } of tables) errors.set(oid, error);
        break;
      }
    }
    return errors;
  }

  /** The column that a rule's name for it means, if the table has one. */
  bindColumn(rule: TableRule, shape: Shape, name: string): { attnum: number | undefined; isNew: boolean } {
    const bound = this.bindings.findLast(
      ({ from, oid, column }) => from === rule.from && oid === shape.oid && column === name,
    );
    const aliases = this.aliasesFor(shape, !bound);
    const names = [
      name,
      ...aliases.filter(({ column, twinOf }) => column === name && !twinOf).map((alias) => alias.name),
    ];
    const attnum = names.map((column) => chosenColumn(shape, { ...bound, column })).find(Boolean)?.attnum;
    if (attnum !== undefined && attnum !== bound?.attnum)
      this.bindings.push({ from: rule.from, oid: shape.oid, column: name, attnum });
    return { attnum, isNew: attnum !== undefined && !bound };
  }

  /** Takes it that the table has had a column of this name, though it has none now. */
  bindDropped({ from }: TableRule, { oid }: Table, column: string): void {
    if (!this.bindings.some((each) => each.from === from && each.column === column))
      this.bindings.push({ from, oid, column });
  }

  private inherited({ oid }: Table): TableRule[] {
    const entries = this.lineage.get(oid)?.inherited ?? [];
    return this.patterns.map(({ rule }) => rule).filter(({ from }) => entries.includes(from));
  }

  private applying(table: Table, current: string | undefined): Pattern[] {
    return this.patterns.filter(
      ({ rule, exact, matches }) =>
        matches(table) ||
        ((exact || holdsBack(rule)) && this.isBound(rule, table)) ||
        (rule.from === current && !rule.leaveOut),
    );
  }

  private isBound(rule: TableRule, table: Table): boolean {
    return this.bindings.some(({ from, oid, column }) => from === rule.from && oid === table.oid && !column);
  }
}
