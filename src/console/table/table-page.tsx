import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { linkTo, tableLink } from "../client/address.js";
import { useApi } from "../client/loading.js";
import { quoteString, sqlName } from "../client/sql-text.js";
import { bytes, count, visible } from "../client/words.js";
import { Icon } from "../parts/icon.js";
import { Ago, PageHead } from "../parts/layout.js";
import { Await, Badge, Notice } from "../parts/notices.js";
import { PlanDialog } from "../sql/plan-dialog.js";
import { openInSqlBox } from "../sql/saved-statements.js";
import type { ListedTable, TableInfo } from "../wire.js";
import { Columns } from "./columns.js";
import { Connect } from "./connect.js";
import { Files } from "./files.js";
import { History } from "./history.js";
import { Preview } from "./preview.js";
import type { TabProps } from "./tab.js";
import { Versions } from "./versions.js";

const EVERY_MS = 5000;

const TABS: readonly (readonly [string, (props: TabProps) => JSX.Element])[] = [
  ["Columns", Columns],
  ["Versions", Versions],
  ["History", History],
  ["Files", Files],
  ["Preview", Preview],
  ["Connect", Connect],
];

function Facts({ table, session }: Omit<TabProps, "place">): JSX.Element {
  const { rows, sizeBytes, mirror, updatedAtMs } = table;
  return (
    <ul class="facts">
      {rows !== undefined && <li>{count(rows, "row")}</li>}
      {sizeBytes !== undefined && <li>{bytes(sizeBytes)}</li>}
      <li>{count(table.columns.length, "column")}</li>
      <li>
        changed <Ago timeMs={updatedAtMs} />
      </li>
      {mirror && <li>mirrored by {session.role ? <a href={linkTo("mirrors", mirror)}>{mirror}</a> : mirror}</li>}
    </ul>
  );
}

function Hold({ table }: { readonly table: TableInfo }): JSX.Element {
  const [isAdopting, setAdopting] = useState(false);
  const latest = table.versions.length;
  const text = `The source made a breaking change, so this name stays at version ${table.heldAt}. Move its readers over, and then adopt version ${latest}.`;
  return (
    <Notice tone="warn" text={text}>
      {table.mayWrite && (
        <button type="button" class="small" onClick={() => setAdopting(true)}>
          Adopt…
        </button>
      )}
      {isAdopting && (
        <PlanDialog
          title={`Adopt version ${latest}?`}
          sql={`CALL system.adopt_version(${quoteString(sqlName(table))})`}
          onClose={() => setAdopting(false)}
        />
      )}
    </Notice>
  );
}

export function TablePage({
  table: listed,
  session,
  place,
}: Omit<TabProps, "table"> & { table: ListedTable }): JSX.Element {
  const loaded = useApi<TableInfo>(`tables/${listed.uuid}`, EVERY_MS);
  const [chosen, Tab] = TABS.find(([label]) => label.toLowerCase() === place[0]) ?? TABS[0]!;
  const query = (
    <button type="button" onClick={() => openInSqlBox(`SELECT *\nFROM ${sqlName(listed)}\nLIMIT 100`)}>
      <Icon name="sql" />
      Query
    </button>
  );
  return (
    <>
      <PageHead prefix={`${visible(listed.namespace.join("."))}.`} title={visible(listed.name)} actions={query}>
        {loaded.value && <Badge>version {loaded.value.heldAt ?? loaded.value.versions.length}</Badge>}
      </PageHead>
      <Await of={loaded}>
        {(table) => (
          <>
            <Facts table={table} session={session} />
            {table.heldAt !== undefined && <Hold table={table} />}
            <nav class="tabs" aria-label="This table">
              {TABS.map(([label]) => (
                <a href={tableLink(listed, label.toLowerCase())} aria-current={label === chosen && "page"}>
                  {label}
                </a>
              ))}
            </nav>
            <Tab table={table} session={session} place={place.slice(1)} />
          </>
        )}
      </Await>
    </>
  );
}
