import type { ComponentChildren, JSX } from "preact";
import { tableLink } from "../client/address.js";
import { useSql } from "../client/loading.js";
import { quoteString, sqlName } from "../client/sql-text.js";
import { visible } from "../client/words.js";
import { Grid } from "../parts/grid.js";
import { Icon } from "../parts/icon.js";
import { Section } from "../parts/layout.js";
import { Await } from "../parts/notices.js";
import { openInSqlBox } from "../sql/saved-statements.js";
import type { TableInfo } from "../wire.js";
import type { TabProps } from "./tab.js";

const ROWS = 100;

export function FirstRows({ relation, children }: { relation: string; children?: ComponentChildren }): JSX.Element {
  const sql = `SELECT *\nFROM ${relation}\nLIMIT ${ROWS}`;
  const loaded = useSql(sql);
  const actions = (
    <>
      {children}
      <button type="button" class="small" onClick={loaded.reload}>
        <Icon name="resync" />
        Refresh
      </button>
      <button type="button" class="small" onClick={() => openInSqlBox(sql)}>
        Open in SQL
      </button>
    </>
  );
  return (
    <Section title="Preview" note={`Up to ${ROWS} rows, in no set order.`} actions={actions}>
      <Await of={loaded}>{(result) => <Grid key={sql} result={result} />}</Await>
    </Section>
  );
}

function relationAt(table: TableInfo, [kind, value]: readonly string[]): string {
  if (value === undefined) return sqlName(table);
  if (kind === "version") return sqlName(table, value === "master" ? "_master" : `_v${value}`);
  return `${sqlName(table)} FOR VERSION AS OF ${quoteString(value)}`;
}

export function Preview({ table, place }: TabProps): JSX.Element {
  const { versions, refs } = table;
  const [kind, value = ""] = place;
  const link = (...at: readonly string[]): string => tableLink(table, "preview", ...at);
  const option = (label: string, ...at: readonly string[]): JSX.Element => (
    <option value={link(...at)}>{visible(label)}</option>
  );
  const refsOf = (type: string): JSX.Element[] =>
    refs.filter((ref) => ref.type === type).map(({ name }) => option(name, "ref", name));
  return (
    <FirstRows relation={relationAt(table, place)}>
      <label class="toggle">
        As of
        <select value={link(...place)} onChange={(event) => location.replace(event.currentTarget.value)}>
          {option("the table now")}
          {kind === "snapshot" && option(`snapshot ${value}`, kind, value)}
          <optgroup label="Schema versions">
            {versions
              .filter(({ isRetired, isShadowed }) => !isRetired && !isShadowed)
              .map(({ version }) => option(`version ${version}`, "version", String(version)))
              .reverse()}
            {option("all versions' columns", "version", "master")}
          </optgroup>
          <optgroup label="Branches">{refsOf("branch")}</optgroup>
          {refsOf("tag").length > 0 && <optgroup label="Tags">{refsOf("tag")}</optgroup>}
        </select>
      </label>
    </FirstRows>
  );
}
