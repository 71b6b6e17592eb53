import type { ComponentChildren, JSX } from "preact";
import { useSql } from "../client/loading.js";
import { quoteString } from "../client/sql-text.js";
import { visible } from "../client/words.js";
import { Ago, Scroller, Section } from "../parts/layout.js";
import { Await, Badge } from "../parts/notices.js";
import { openInSqlBox } from "../sql/saved-statements.js";
import type { MirrorInfo } from "../wire.js";

const EVERY_MS = 15_000;
const MOST_SHOWN = 8;

interface LogProps {
  readonly title: string;
  readonly note: string;
  readonly whenEmpty: string;
  /** The FROM and WHERE of a table of `_lake`. */
  readonly source: string;
  /** SQL by heading. */
  readonly columns: Readonly<Record<string, string>>;
  cells(values: readonly string[]): ComponentChildren;
}

function Log({ title, note, whenEmpty, source, columns, cells }: LogProps): JSX.Element {
  const latest = `FROM ${source}\nORDER BY "at" DESC`;
  const values = Object.values(columns).map((value) => `left(${value}, 300)`);
  const loaded = useSql(`SELECT epoch_ms("at"), ${values.join(", ")} ${latest} LIMIT ${MOST_SHOWN}`, EVERY_MS);
  const action = Boolean(loaded.value?.rows.length) && (
    <button type="button" class="small" onClick={() => openInSqlBox(`SELECT *\n${latest}`)}>
      Query all
    </button>
  );
  return (
    <Section title={title} note={note} actions={action}>
      <Await of={loaded}>
        {({ rows }) =>
          rows.length === 0 ? (
            <p class="nothing">{whenEmpty}</p>
          ) : (
            <Scroller title={title}>
              <table>
                <thead>
                  <tr>
                    {["When", ...Object.keys(columns)].map((heading) => (
                      <th>{heading}</th>
                    ))}
                  </tr>
                </thead>
                <tbody>
                  {rows.map(([atMs, ...rest]) => (
                    <tr>
                      <td class="muted">
                        <Ago timeMs={Number(atMs)} />
                      </td>
                      {cells(rest.map((value) => visible(value ?? "")))}
                    </tr>
                  ))}
                </tbody>
              </table>
            </Scroller>
          )
        }
      </Await>
    </Section>
  );
}

export function Rejects({ mirror }: { readonly mirror: MirrorInfo }): JSX.Element {
  return (
    <Log
      title="Rejects"
      note="Values that their column's type cannot hold. The table has NULL in their place."
      whenEmpty="No value has been rejected."
      source={`_lake.rejects\nWHERE table_name IN (${mirror.tables.map(({ name }) => quoteString(name)).join(", ")})`}
      columns={{ Table: "table_name", Column: "column_name", Row: '"key"', Value: '"value"', Why: "reason" }}
      cells={(values) => values.map((value, at) => <td class={at === 4 ? "prose filler" : "mono"}>{value}</td>)}
    />
  );
}

const CHANGE = `concat_ws(' ', replace(change->>'kind', '_', ' '), change->>'column', change->>'partition',
  CASE WHEN (change->>'kind') = 'add_column' THEN change->>'type' END)
  || coalesce(': ' || (change->>'from') || ' → ' || (change->>'to'), '')`;

export function SchemaChanges({ mirror }: { readonly mirror: MirrorInfo }): JSX.Element {
  return (
    <Log
      title="Schema changes"
      note="The latest migrations in the source."
      whenEmpty="The source's tables have not changed."
      source={`_lake.schema_changes\nWHERE mirror = ${quoteString(mirror.name)} AND (change->>'kind') <> 'add_table'`}
      columns={{ Table: "table_name", Change: CHANGE, Cost: "copy_reason" }}
      cells={([table, change, copyReason]) => (
        <>
          <td class="mono">{table}</td>
          <td>{change!.replace(/^rename column .*?: /, "rename column ")}</td>
          <td class="prose filler muted">
            {copyReason ? (
              <>
                <Badge tone="busy">copy</Badge> {copyReason}
              </>
            ) : (
              "no copy"
            )}
          </td>
        </>
      )}
    />
  );
}
