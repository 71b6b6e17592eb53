import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { runSql } from "../client/api.js";
import { sqlName } from "../client/sql-text.js";
import { bytes, count, duration } from "../client/words.js";
import { Colored } from "../parts/code.js";
import { Grid } from "../parts/grid.js";
import { Icon } from "../parts/icon.js";
import { PageHead, Scroller, Section } from "../parts/layout.js";
import { Failure, Notice } from "../parts/notices.js";
import type { Listing, PlanResult, SessionInfo, SqlResult } from "../wire.js";
import { Plan } from "./plan.js";
import { recentStatements, rememberStatement, savedSql, saveSql } from "./saved-statements.js";

interface Outcome {
  /** What was sent, which the box may no longer hold. */
  readonly sql: string;
  readonly result?: SqlResult;
  readonly error?: Error;
  readonly tookMs: number;
}

function examples(listing: Listing | undefined): string[] {
  const table = listing?.tables.find(({ namespace }) => namespace[0] !== "_lake");
  if (!table) return ["SHOW TABLES", "CREATE TABLE notes (id BIGINT, body VARCHAR)"];
  const name = sqlName(table);
  return [`SELECT * FROM ${name} LIMIT 100`, `SUMMARIZE ${name}`, `ALTER TABLE ${name} ADD COLUMN note VARCHAR`];
}

function committedText({ changedRows, rewrittenFiles }: PlanResult): string {
  if (rewrittenFiles > 0) return `Committed. It rewrote ${count(rewrittenFiles, "data file")}.`;
  return changedRows > 0
    ? `Committed. It changed ${count(changedRows, "row")}.`
    : "Committed. No data file was rewritten.";
}

function Result({ outcome, onApply }: { readonly outcome: Outcome; onApply(): void }): JSX.Element {
  const { result, error, tookMs } = outcome;
  if (!result) return <Failure error={error} />;
  if (result.kind === "rows") return <Grid result={result} note={duration(tookMs / 1000)} />;
  if (result.kind === "text")
    return (
      <Scroller title="Result" class="tall">
        <pre class="text-result">{result.text}</pre>
      </Scroller>
    );
  return (
    <Section title={result.committed ? "Applied" : "Plan"}>
      <Plan plan={result} />
      <div role="status">
        {result.committed ? (
          <Notice tone="good" text={committedText(result)} />
        ) : (
          <Notice tone="busy" text="Nothing has changed yet. These steps commit together, or not at all.">
            <button type="button" class="primary" onClick={onApply}>
              Apply
            </button>
          </Notice>
        )}
      </div>
    </Section>
  );
}

export function SqlPage({ session, listing }: { session: SessionInfo; listing: Listing | undefined }): JSX.Element {
  const [text, setText] = useState(savedSql);
  const [outcome, setOutcome] = useState<Outcome>();
  const [running, setRunning] = useState<{ readonly stop: AbortController; readonly applies: boolean }>();
  const box = useRef<HTMLTextAreaElement>(null);
  useEffect(() => box.current!.focus(), []);
  // Leaving the page ends a query, but never a change that was asked for.
  useEffect(() => () => running?.applies || running?.stop.abort(), [running]);

  async function send(sql: string, applies: boolean): Promise<void> {
    if (running?.applies || sql.trim() === "") return;
    const [stop, startedMs] = [new AbortController(), performance.now()];
    setRunning({ stop, applies });
    setOutcome(undefined);
    box.current!.focus();
    rememberStatement(sql);
    const ending = await runSql({ sql, apply: applies }, stop.signal).then(
      (result) => ({ result }),
      (error: Error) => ({ error }),
    );
    if (stop.signal.aborted) return;
    setOutcome({ sql, ...ending, tookMs: performance.now() - startedMs });
    setRunning(undefined);
  }

  function run(): void {
    const { value, selectionStart, selectionEnd } = box.current!;
    void send(value.slice(selectionStart, selectionEnd) || value, false);
  }

  function edit(sql: string): void {
    setText(sql);
    saveSql(sql);
    box.current!.focus();
    // Apply must never stand beside statements other than those that it would send.
    if (outcome?.result?.kind === "plan" && !outcome.result.committed) setOutcome(undefined);
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.key === "Escape" && !running?.applies) setRunning(undefined);
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run();
  }

  const recent = recentStatements();
  return (
    <>
      <PageHead title="SQL" />
      <div class="editor">
        <div class="editor-text">
          <pre aria-hidden="true">
            <Colored text={`${text}\n`} />
          </pre>
          <textarea
            ref={box}
            aria-label="SQL"
            placeholder="A query in DuckDB's SQL, or statements that change tables"
            spellcheck={false}
            autocapitalize="off"
            value={text}
            onInput={(event) => edit(event.currentTarget.value)}
            onKeyDown={onKeyDown}
          />
        </div>
        <footer>
          <button type="button" class="primary" aria-busy={running !== undefined} onClick={run}>
            <Icon name="play" />
            Run
            <kbd>{/Mac/.test(navigator.platform) ? "⌘" : "Ctrl"} ↵</kbd>
          </button>
          {running && !running.applies && (
            <button type="button" onClick={() => setRunning(undefined)}>
              Stop
            </button>
          )}
          <p>
            A change shows its plan first. Limits: {duration(session.sql.timeoutMs / 1000)},{" "}
            {bytes(session.sql.memoryBytes)} of memory.
          </p>
        </footer>
      </div>
      {running && (
        <p class="loading" role="status">
          {running.applies ? "Applying…" : "Running…"}
        </p>
      )}
      {outcome && <Result outcome={outcome} onApply={() => send(outcome.sql, true)} />}
      {!running && (
        <Section title={recent.length > 0 ? "Recent in this tab" : "To start with"}>
          <ul class="statements">
            {(recent.length > 0 ? recent : examples(listing)).map((sql) => (
              <li>
                <button type="button" onClick={() => edit(sql)}>
                  <Colored text={sql.slice(0, 300)} />
                </button>
              </li>
            ))}
          </ul>
        </Section>
      )}
    </>
  );
}
