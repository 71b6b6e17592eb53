import { LakeError, suggestion } from "../../base/index.js";
import { displayName } from "../../catalog/index.js";
import { childFields, type Field, sameJson, type Type, withChildFields } from "../../format/index.js";
import type { Evolution } from "../tables/evolution.js";
import { foldName } from "../tables/types.js";
import { type FileColumn, MAX_COLUMNS } from "./feed-file.js";

/** Lake's own columns, which stay last. */
const STAMPS = { _source_file: "string", _loaded_at: "timestamptz", _schema_version: "int" } as const;

/** The field IDs, with commas between, of columns that are text only because no file has had a value for them. */
export const UNTYPED_PROPERTY = "lake.untyped-columns";

/** `Order Date` and `order-date` are `order_date` too. */
function looseName(name: string): string {
  return foldName(name).replace(/[\s_-]+/g, "_");
}

function isStamp(name: string): boolean {
  return Object.hasOwn(STAMPS, foldName(name));
}

/** Spark cannot open a table with a time, and few engines have `fixed`. */
function storable(type: Type): Type {
  if (typeof type === "string") return type === "time" ? "string" : type.startsWith("fixed") ? "binary" : type;
  return withChildFields(
    type,
    childFields(type).map((field) => ({ ...field, type: storable(field.type) })),
  );
}

/** Fits one file's columns into a table's. */
export class Layout {
  readonly untyped: Set<number>;
  private readonly renames: ReadonlyMap<string, string>;
  private readonly unusedRenames: Set<string>;

  /** `hasValues` tells whether any row of the table has a value for the field. */
  constructor(
    private readonly evolution: Evolution,
    private readonly fileName: string,
    renames: ReadonlyMap<string, string>,
    hasValues: (fieldId: number) => boolean,
  ) {
    const listed = evolution.target.table?.metadata.properties[UNTYPED_PROPERTY]?.split(",").map(Number) ?? [];
    this.untyped = new Set(evolution.fields.map(({ id }) => id).filter((id) => listed.includes(id) && !hasValues(id)));
    this.renames = new Map([...renames].map(([old, name]) => [foldName(old), name]));
    this.unusedRenames = new Set();
    for (const [old, name] of renames) {
      const [field, taken] = [evolution.find(old), evolution.find(name)];
      if (isStamp(name))
        throw new LakeError("usage", `${name} is a column of Lake's own.`, { fix: "Choose another name." });
      if (field && (!taken || taken === field) && !isStamp(old)) evolution.update(field, { name });
      else if (field || !taken) this.unusedRenames.add(old);
    }
  }

  typeInTable(name: string): Type | undefined {
    const field = this.match(this.renamed(name));
    return field && !this.untyped.has(field.id) ? field.type : undefined;
  }

  /** Evolves the table, and gives each column's field. The columns named in `asText` hold a long that no double equals. */
  place(columns: readonly FileColumn[], asText: ReadonlySet<string>): Field[] {
    const { evolution, untyped } = this;
    const names = columns.map(({ name }) => this.renamed(name));
    this.checkNames(columns, names);
    const exact = new Set(names.map((name) => evolution.find(name)));
    const matches = names.map((name) => {
      const near = this.match(name);
      if (near === evolution.find(name)) return near;
      return exact.has(near) || !exact.add(near) ? undefined : near;
    });
    const targets = columns.map((column, at) => {
      const [field, type] = [matches[at], column.type && storable(column.type)];
      if (!field) {
        const end = evolution.fields.findLastIndex(({ name }) => !isStamp(name)) + 1;
        const added = evolution.add(names[at]!, type ?? "string", end);
        if (!type) untyped.add(added.id);
        return added;
      }
      if (!type) return field;
      if (untyped.delete(field.id) && !sameJson(type, field.type)) return evolution.retype(field, type);
      return evolution.admit(field, asText.has(field.name) ? "string" : type);
    });
    this.checkTable(targets);
    return targets;
  }

  stampFields(): Field[] {
    return Object.entries(STAMPS).map(([name, type]) => {
      const field = this.evolution.find(name) ?? this.evolution.add(name, type);
      if (field.type === type || (type === "int" && field.type === "long")) return field;
      throw new LakeError(
        "refused",
        `Lake fills the column ${name} of ${this.tableName}, so it must have the type ${type}.`,
        {
          fix: "Rename that column.",
        },
      );
    });
  }

  private get tableName(): string {
    return displayName(this.evolution.target.name);
  }

  private renamed(name: string): string {
    return this.renames.get(foldName(name)) ?? name;
  }

  /** By its name, by a name spelled alike, or by a name that it had in an earlier version. */
  private match(name: string): Field | undefined {
    const { evolution } = this;
    const loose = looseName(name);
    const field = evolution.find(name) ?? evolution.fields.find((each) => looseName(each.name) === loose);
    const model = evolution.target.table?.model;
    if (field || !model) return field && (isStamp(field.name) ? undefined : field);
    const former = model.versions.flatMap(({ columns }) => columns).findLast((each) => looseName(each.name) === loose);
    return former && evolution.fields.find(({ id }) => id === model.columns[former.id - 1]!.field.id);
  }

  private checkNames(columns: readonly FileColumn[], names: readonly string[]): void {
    const inFile = columns.map(({ name }) => foldName(name));
    for (const old of this.unusedRenames) {
      if (inFile.includes(foldName(old))) continue;
      if (this.evolution.find(old))
        throw new LakeError(
          "usage",
          `${old} cannot be renamed: ${this.tableName} has a column ${this.renamed(old)} already.`,
        );
      throw new LakeError("usage", `Neither ${this.tableName} nor ${this.fileName} has a column ${old} to rename.`, {
        fix:
          suggestion(
            old,
            [...this.evolution.fields, ...columns].map(({ name }) => name),
          ) ?? "Write it as --rename OLD=NEW.",
      });
    }
    const seen = new Set<string>();
    for (const name of names) {
      if (isStamp(name))
        throw new LakeError("invalid", `${this.fileName} has a column ${name}, which is a name of Lake's own.`, {
          fix: `Give it another: --rename ${name}=original${name}`,
        });
      if (seen.has(foldName(name)))
        throw new LakeError("invalid", `${this.fileName} has two columns named ${name}.`, {
          fix: "Give each a name of its own.",
        });
      seen.add(foldName(name));
    }
  }

  private checkTable(targets: readonly Field[]): void {
    const { fields } = this.evolution;
    if (fields.length > MAX_COLUMNS)
      throw new LakeError(
        "invalid",
        `With ${this.fileName}, ${this.tableName} would have more than ${MAX_COLUMNS} columns.`,
      );
    const lacking = fields.find(
      (field) =>
        field.required && field["write-default"] === undefined && !isStamp(field.name) && !targets.includes(field),
    );
    if (lacking)
      throw new LakeError(
        "invalid",
        `${this.fileName} has no column ${lacking.name}, which ${this.tableName} requires.`,
        {
          fix: `Add it to the file, or: lake alter "ALTER TABLE ${this.tableName} ALTER COLUMN ${lacking.name} DROP NOT NULL"`,
        },
      );
  }
}
