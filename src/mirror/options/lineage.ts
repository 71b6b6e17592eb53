import { type SourceName, type SourceTable, sourceName } from "../../postgres/index.js";
import { containsName, hasColumnsOf, isTwinOf, type Outline } from "./likeness.js";

const NO_OID = 0;

/** A table whose rows or columns another one may have. */
export interface Origin {
  readonly oid: number;
  readonly name: string;
  /** What the other table is to it, or once was. */
  readonly as: "partition" | "child" | "twin";
  /** The entries of `tables:` that hide it, or a part of it. */
  readonly entries: readonly string[];
}

/** The column `name` is, or has been, what the config calls `column`. */
export interface Alias {
  readonly column: string;
  readonly name: string;
  readonly twinOf?: string | undefined;
}

/** A table of which something is hidden, as it was last seen. It is stored, since the source forgets a detached one. */
export interface Lineage extends SourceName, Outline {
  readonly oid: number;
  readonly isParent: boolean;
  /** All that hide something of it, by their `from`. */
  readonly entries: readonly string[];
  /** Those of them that it has only from its origins. */
  readonly inherited: readonly string[];
  readonly origins: readonly Origin[];
  /** Added to as its options are bound. */
  aliases: readonly Alias[];
}

/** What `tables:` says of a table by itself. */
export interface OwnEntries {
  /** The `from` of each one that hides something of it. */
  readonly hiding: readonly string[];
  /** An entry names it, which ends all that it would inherit. */
  readonly isNamed: boolean;
}

export interface LineageTerms {
  readonly known: readonly Lineage[];
  /** Tables up to this oid were there when the config was written, and are no twins. */
  readonly newestOid: number;
  isMirrored(oid: number): boolean;
  ownEntries(table: SourceTable): OwnEntries;
  /** Whether the config has such an entry, and it hides something. */
  hides(from: string): boolean;
  /** Whether the entry is a `!` with a star. What that leaves out, such as `!staging.*`, has twins only beside it. */
  leavesOutMany(from: string): boolean;
}

export interface Traced {
  readonly lineage: Lineage[];
  /** By oid, the hidden tables of which one would be a twin after one more rename, or with more columns. */
  readonly lookalikes: ReadonlyMap<number, readonly Outline[]>;
}

class Tracer {
  readonly traced = new Map<number, Lineage | undefined>();
  readonly lookalikes = new Map<number, Outline[]>();
  private readonly relations: ReadonlyMap<number, SourceTable>;
  private readonly known: ReadonlyMap<number, Lineage>;
  /** Each both as it is and as it was, since a twin may have been made in between. */
  private readonly originals: Lineage[];

  constructor(
    relations: readonly SourceTable[],
    private readonly terms: LineageTerms,
  ) {
    this.relations = new Map(relations.map((table) => [table.oid, table]));
    this.known = new Map(terms.known.map((table) => [table.oid, table]));
    this.originals = terms.known.filter(({ columns }) => columns.length > 0);
  }

  trace(table: SourceTable): Lineage | undefined {
    if (this.traced.has(table.oid)) return this.traced.get(table.oid);
    // Tables can have been each other's parent.
    this.traced.set(table.oid, undefined);
    const { oid, schema, name, isParent, isPartition } = table;
    const { hiding, isNamed } = this.terms.ownEntries(table);
    const as = isPartition ? "partition" : "child";
    const former = (this.known.get(oid)?.origins ?? []).filter((origin) => !table.parents.includes(origin.oid));
    const origins = [
      ...table.parents.flatMap((parent) => this.origin(parent, as)),
      // A twin keeps what it found: its original may be renamed into a pattern that is meant only for leftovers.
      ...former.flatMap((origin) =>
        origin.as !== "twin" && this.relations.has(origin.oid) ? this.origin(origin.oid, origin.as) : origin,
      ),
    ];
    if (!isPartition) this.addTwinOrigins(table, origins, hiding, isNamed);
    const passedOn = isNamed ? [] : origins.flatMap(({ entries }) => entries);
    const inherited = [...new Set(passedOn)].filter((from) => this.terms.hides(from) && !hiding.includes(from));
    if (hiding.length + origins.length === 0) return undefined;
    const [entries, aliases] = [[...hiding, ...inherited], this.known.get(oid)?.aliases ?? []];
    const columns = isPartition ? [] : table.columns;
    const lineage = { oid, schema, name, columns, isParent, entries, inherited, origins, aliases };
    this.traced.set(oid, lineage);
    if (!isPartition) this.originals.push(lineage);
    return lineage;
  }

  private origin(oid: number, as: Origin["as"]): Origin[] {
    const relation = this.relations.get(oid);
    const lineage = relation && this.trace(relation);
    return lineage?.entries.length ? [{ oid, name: sourceName(lineage), as, entries: lineage.entries }] : [];
  }

  private addTwinOrigins(table: SourceTable, origins: Origin[], hiding: readonly string[], isNamed: boolean): void {
    const { newestOid, isMirrored, leavesOutMany } = this.terms;
    const isLater = table.oid > newestOid;
    const isHeld = (from: string): boolean => hiding.includes(from) || origins.some((o) => o.entries.includes(from));
    const lookalikes: Lineage[] = [];
    for (const original of this.originals) {
      if (original.entries.length === 0 || original.oid >= table.oid || !(isLater || original.isParent)) continue;
      const addsEntry = !original.entries.every(isHeld);
      if (!addsEntry && origins.length > 0) continue;
      if (original.schema !== table.schema && original.entries.some(leavesOutMany)) continue;
      const { name, columns } = original;
      // A partition or child that is made and detached between two looks leaves no trace but its columns. A child may
      // have more of them.
      const mayHaveMore = columns.length > 0 && this.relations.get(original.oid)?.isPartitioned === false;
      const hasItsColumns =
        columns.every((column) => table.columns.includes(column)) &&
        (mayHaveMore || table.columns.length === columns.length);
      const mayBeDetached = original.isParent && isLater && !isMirrored(table.oid) && hasItsColumns;
      if (isTwinOf(table, original) || mayBeDetached)
        origins.push({ oid: original.oid, name: sourceName(original), as: "twin", entries: original.entries });
      else if (isLater && addsEntry && !isNamed && (containsName(table.name, name) || hasColumnsOf(table, original)))
        lookalikes.push(original);
    }
    const open = lookalikes.filter((each) => each === this.traced.get(each.oid));
    if (open.length > 0)
      this.lookalikes.set(
        table.oid,
        open.map(({ name, columns }) => ({ name, columns })),
      );
  }
}

/** Finds the partitions, children and twins of the tables that the config hides something of. Give them by oid. */
export function traceLineage(relations: readonly SourceTable[], terms: LineageTerms): Traced {
  const tracer = new Tracer(relations, terms);
  const lineage = relations.flatMap((table) => tracer.trace(table) ?? []);
  // A dropped table's name may come back, with the names that its columns had last.
  const isAwaited = ({ oid, entries }: Lineage): boolean =>
    !tracer.traced.has(oid) &&
    entries.some((from) => terms.hides(from) && !lineage.some((other) => other.entries.includes(from)));
  return { lineage: [...terms.known.filter(isAwaited), ...lineage], lookalikes: tracer.lookalikes };
}

/** In another database the oids mean nothing, so each table is taken to be the one of its name. */
export function byName(former: readonly Lineage[], tables: readonly SourceTable[]): Lineage[] {
  const oids = new Map(tables.map((table) => [sourceName(table), table.oid]));
  return former.flatMap((table) => {
    const oid = oids.get(sourceName(table));
    const origins = table.origins.map((origin) => ({ ...origin, oid: oids.get(origin.name) ?? NO_OID }));
    return oid === undefined ? [] : [{ ...table, oid, origins }];
  });
}

export function lineageWarning({ inherited, origins, ...table }: Lineage, isLeftOut: boolean): string[] {
  const origin = origins.find(({ entries }) => entries.some((from) => inherited.includes(from)));
  if (!origin) return [];
  const name = sourceName(table);
  const kinship = origin.as === "twin" ? "looks like a twin" : `is or was a ${origin.as}`;
  const outcome = isLeftOut ? "it is left out too" : "what is hidden there is hidden here too";
  return [`${name} ${kinship} of ${origin.name}, so ${outcome}. To end that, give ${name} an entry under tables:.`];
}
