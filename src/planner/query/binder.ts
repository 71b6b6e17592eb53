import { isLakeError, LakeError } from "../../base/index.js";
import type { Namespace, TableName } from "../../catalog/index.js";
import { stringifyJson } from "../../format/index.js";
import type { Engine } from "../engine/engine.js";
import { refuseForbiddenCalls } from "../engine/forbidden-calls.js";
import { errorAt } from "../syntax/place.js";
import { type Replacement, type SqlText, sql } from "../syntax/sql-text.js";
import type { Name } from "../syntax/statement.js";
import { quoteName, quoteString } from "../syntax/tokens.js";
import type { Context } from "../transaction/context.js";
import {
  findRelation,
  label,
  missingRef,
  missingRelation,
  onSessionBranch,
  type Table,
} from "../transaction/directory.js";
import { readerFor } from "../transaction/reach.js";
import type { View } from "../transaction/transaction.js";
import { duckDbSql, preferredSql } from "./dialects.js";
import { fileAccessIn } from "./file-access.js";
import { METADATA_TABLES } from "./metadata-tables.js";
import { analyze, spanOf, type TableReference, type Travel } from "./references.js";
import { columnNames, emptySelect, type Source } from "./scan.js";
import { instantOf, sourceTime } from "./source-time.js";
import { currentRows, pastRows } from "./sources.js";

/**
 * How DuckDB knows a table, view or metadata table: under the name that the query gave it, which so stays its alias,
 * in a schema of its own.
 */
export interface Binding {
  readonly home: string;
  readonly relation: string;
  /** Its full name in the lake. */
  readonly parts: readonly string[];
  readonly source: Source | undefined;
  /** Makes it in DuckDB; for a table, an empty stand-in. */
  create(): Promise<unknown>;
}

export interface Bound {
  readonly text: SqlText;
  /** The query as it was given, with each table's name in full. */
  readonly qualified: SqlText;
}

/** A source that the query reads as `givenRelation(index, alias)`. */
export interface Given {
  readonly name: TableName;
  readonly alias: string;
  readonly source: Source;
}

const MAX_VIEW_DEPTH = 32;

/** What a query calls the source that was given to `Binder.give` at this index. */
export function givenRelation(index: number, name: string): string {
  return `lake_scan_${index}.${quoteName(name)}`;
}

function partsOf({ namespace, name }: TableName): string[] {
  return [...namespace, name];
}

function startsWith(parts: readonly string[], prefix: readonly string[]): boolean {
  return (
    parts.length > prefix.length && prefix.every((part, index) => part.toLowerCase() === parts[index]!.toLowerCase())
  );
}

/** Resolves the names in a query, and in the views that it reads, and rewrites them to their bindings. */
export class Binder {
  /** Each comes after those that it reads. */
  readonly bindings: Binding[] = [];
  pivots = false;
  /** Whether any view was bound with the right to read files. */
  hasFileViews = false;
  private readonly context: Context;
  private readonly engine: Engine;
  private readonly byName = new Map<string, Binding>();
  private readonly given: Binding[] = [];
  /** The views that are being bound, outermost first, and whether each may read files. */
  private readonly openViews: { readonly name: string; readonly mayReadFiles: boolean }[] = [];
  /** Each is worked out once, so that `now()` is one instant for all tables. */
  private readonly instants = new Map<string, number>();
  private lacksBranch: LakeError | undefined;
  private foundBranch = false;

  constructor(context: Context, engine: Engine) {
    this.context = context;
    this.engine = engine;
  }

  give({ name, alias, source }: Given): void {
    this.given.push(this.addSource(alias, partsOf(name), source));
    this.foundBranch = true;
  }

  /** Whether the query names the table itself, beside any source that it was given. */
  reads(uuid: string): boolean {
    return this.bindings.some((binding) => binding.source?.stored.uuid === uuid && !this.given.includes(binding));
  }

  fileAccessIn(bound: SqlText): Promise<string | undefined> {
    return fileAccessIn(this.engine, bound, new Set(this.bindings.map(({ relation }) => relation)));
  }

  async bindQuery(query: SqlText): Promise<Bound> {
    const bound = await this.bind(query, undefined);
    // A join may take in tables that lack the branch. If all of them do, its name is wrong.
    if (this.lacksBranch && !this.foundBranch) throw this.lacksBranch;
    return bound;
  }

  private async bind(query: SqlText, home: Namespace | undefined): Promise<Bound> {
    const { text, written, tables, longColumns, pivots } = await analyze(this.engine, query);
    if (!this.context.transaction.access.localFiles) await refuseForbiddenCalls(this.engine, text);
    this.pivots ||= pivots;
    const rewritten: Replacement[] = [];
    const qualified: Replacement[] = [];
    const used = [...this.given];
    for (const reference of tables) {
      if (!home && this.given.some((binding) => binding.home === reference.parts[0])) continue;
      const span = spanOf(reference);
      const { travel } = reference;
      const key = JSON.stringify([reference.parts, home, travel?.takes, travel?.value.text, this.mayReadFiles]);
      const name = { parts: reference.parts, place: text.placeOf(span.offset, span.length) ?? span };
      const binding = this.byName.get(key) ?? (await this.resolve(reference, name, home));
      this.byName.set(key, binding);
      used.push(binding);
      rewritten.push({ ...span, text: binding.relation });
      qualified.push({ ...span, text: binding.parts.map(quoteName).join(".") });
    }
    for (const column of longColumns) {
      const owner = used.find(({ parts }) => startsWith(column.parts, parts));
      if (owner) rewritten.push({ ...spanOf(column, owner.parts.length), text: owner.relation });
    }
    return { text: text.replace(rewritten), qualified: written.replace(qualified) };
  }

  private async resolve({ parts, travel }: TableReference, name: Name, home: Namespace | undefined): Promise<Binding> {
    const { transaction } = this.context;
    const alias = parts.at(-1)!;
    const relation = await findRelation(transaction, name, home);
    if (relation?.kind === "table" && travel?.takes === "source-time")
      return this.addSourceTime(alias, relation.table, travel.value);
    if (relation?.kind === "table")
      return this.addSource(
        alias,
        partsOf(relation.table.name),
        (await this.rows(relation.table, name, travel)).source,
      );
    if (relation && travel)
      throw errorAt(
        name.place,
        "invalid",
        `${label(relation.view.name)} is a view, and only tables can travel in time.`,
      );
    if (relation) return this.addView(alias, relation.view);

    const metadataTable = parts.length > 1 && METADATA_TABLES.get(alias.toLowerCase());
    const ownerName = { ...name, parts: parts.slice(0, -1) };
    const owner = parts.length > 1 ? await findRelation(transaction, ownerName, home) : undefined;
    if (!metadataTable && owner?.kind === "table") {
      const fix = `It has ${[...METADATA_TABLES.keys()].join(", ")}.`;
      throw errorAt(name.place, "not-found", `${label(owner.table.name)} has no metadata table ${alias}.`, fix);
    }
    if (!metadataTable || owner?.kind !== "table")
      throw await missingRelation(transaction, metadataTable ? ownerName : name);
    const { table, source } = await this.rows(owner.table, name, travel);
    const reader = readerFor(this.context, source.label, source.stored);
    const rows = stringifyJson(await metadataTable.rows(table, source, reader));
    const structure = quoteString(JSON.stringify([metadataTable.columns]));
    return this.add(alias, [...partsOf(owner.table.name), alias], undefined, (relation) =>
      this.engine.run(
        `CREATE TABLE ${relation} AS SELECT unnest(from_json($1::JSON, ${structure}), max_depth := 2)`,
        rows,
      ),
    );
  }

  private async rows(named: Table, name: Name, travel: Travel | undefined): Promise<{ table: Table; source: Source }> {
    if (travel?.takes === "source-time") throw errorAt(name.place, "invalid", "A metadata table has no source time.");
    const branched = onSessionBranch(this.context, named);
    if (branched) this.foundBranch = true;
    else this.lacksBranch ??= missingRef(named.stored, this.context.branch!, name.place, "branch");
    const table = branched ?? named;
    return { table, source: travel ? await pastRows(this.context, table, travel) : currentRows(table) };
  }

  private add(
    alias: string,
    parts: readonly string[],
    source: Source | undefined,
    create: (relation: string) => Promise<unknown>,
  ): Binding {
    const index = this.bindings.length;
    const relation = givenRelation(index, alias);
    const binding = { home: `lake_scan_${index}`, relation, parts, source, create: () => create(relation) };
    this.bindings.push(binding);
    return binding;
  }

  private addSource(alias: string, parts: readonly string[], source: Source): Binding {
    return this.add(alias, parts, source, (relation) =>
      this.engine.run(`CREATE TABLE ${relation} AS FROM (${emptySelect(source)}) AS empty(${columnNames(source)})`),
    );
  }

  private async addSourceTime(alias: string, table: Table, time: SqlText): Promise<Binding> {
    const seq = this.instants.get(time.text) ?? (await instantOf(this.context, time));
    this.instants.set(time.text, seq);
    const { history, select } = await sourceTime(this.context, table, seq, time);
    const changes = this.addSource(alias, partsOf(history.stored.name), history);
    return this.add(alias, partsOf(table.name), undefined, (relation) =>
      this.engine.run(`CREATE VIEW ${relation} AS ${select(changes.relation)}`),
    );
  }

  /** A view that may not read files must not do so through another. */
  private get mayReadFiles(): boolean {
    return this.openViews.at(-1)?.mayReadFiles ?? this.context.transaction.access.localFiles;
  }

  private async addView(alias: string, view: View): Promise<Binding> {
    const name = label(view.name);
    if (this.openViews.some((open) => open.name === name))
      throw new LakeError("invalid", `The view ${name} reads itself.`);
    if (this.openViews.length >= MAX_VIEW_DEPTH)
      throw new LakeError("invalid", `Views are nested more than ${MAX_VIEW_DEPTH} deep.`);
    const blame = (error: unknown): never => {
      if (!isLakeError(error, "invalid", "not-found") || error.message.startsWith("The view ")) throw error;
      throw new LakeError(error.kind, `The view ${name} cannot be read. ${error.message}`, { fix: error.fix });
    };
    const text = await this.bindView(view).catch(blame);
    const names = view.schema.fields.map((field) => quoteName(field.name)).join(", ");
    const columns = view.schema.fields.map((_, index) => `#${index + 1}`).join(", ");
    return this.add(alias, partsOf(view.name), undefined, (relation) =>
      this.engine.define(sql`CREATE VIEW ${relation} (${names}) AS SELECT ${columns} FROM (${text}\n)`).catch(blame),
    );
  }

  /** Any client that may write can store a view, so one reads only tables unless a local session vouched for it. */
  private async bindView({ name, version }: View): Promise<SqlText> {
    const { transaction } = this.context;
    const mayReadFiles = this.mayReadFiles && (await transaction.mayReadFiles(name, preferredSql(version).sql));
    this.hasFileViews ||= mayReadFiles;
    this.openViews.push({ name: label(name), mayReadFiles });
    const { text } = await this.bind(duckDbSql(version), version["default-namespace"]);
    this.openViews.pop();
    const access = mayReadFiles ? undefined : await this.fileAccessIn(text);
    if (access === undefined) return text;
    if (!transaction.access.localFiles)
      throw new LakeError("refused", `This session can read tables only, and the view ${label(name)} uses ${access}.`);
    throw new LakeError("refused", `The view ${label(name)} can read tables only, and may not use ${access}.`, {
      fix: "If you trust its SQL, which SHOW CREATE VIEW prints, create it and the views around it again with `lake sql`.",
    });
  }
}
