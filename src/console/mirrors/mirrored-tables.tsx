import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { tableLink } from "../client/address.js";
import { compact, count, duration, fullName, visible, whole } from "../client/words.js";
import { Scroller, Section } from "../parts/layout.js";
import { Empty, Message } from "../parts/notices.js";
import type { Listing, MirroredTable, MirrorInfo } from "../wire.js";

const MOST_SHOWN = 12;
const URGENCY = ["stopped", "held", "copying", "streaming"];
const TONES = { stopped: "bad", held: "warn", copying: "busy", streaming: "good" } as const;

function Progress({ copy }: { readonly copy: NonNullable<MirroredTable["copy"]> }): JSX.Element {
  const { done, rows, rowsPerSecond, secondsLeft } = copy;
  const left = secondsLeft === undefined ? "" : ` · ${duration(secondsLeft)} left`;
  return (
    <p class="progress">
      <progress value={done} aria-label="Copied" />
      {`${Math.floor(done * 100)}% · ${count(rows, "row")} · ${compact(rowsPerSecond)}/s${left}`}
    </p>
  );
}

interface Props {
  readonly mirror: MirrorInfo;
  readonly listing: Listing | undefined;
  readonly onResync: ((table: string) => void) | undefined;
}

export function MirroredTables({ mirror, listing, onResync }: Props): JSX.Element {
  const [showsAll, setShowsAll] = useState(false);
  const tables = mirror.tables.toSorted((a, b) => URGENCY.indexOf(a.state) - URGENCY.indexOf(b.state));
  const byUuid = new Map(listing?.tables.map((table) => [table.uuid, table]));
  const isMoving = mirror.state === "streaming" || mirror.state === "copying";
  const toggle = tables.length > MOST_SHOWN && (
    <button type="button" class="small" onClick={() => setShowsAll(!showsAll)}>
      {showsAll ? "Show fewer" : `Show all ${whole(tables.length)}`}
    </button>
  );
  if (tables.length === 0)
    return (
      <Empty title="No tables yet">
        <p>
          Those that match <code>tables:</code> in <code>lake.yaml</code> appear here once the mirror has found them.
        </p>
      </Empty>
    );
  return (
    <Section title="Tables" actions={toggle}>
      <Scroller title="Mirrored tables">
        <table>
          <thead>
            <tr>
              <th>In the source</th>
              <th>In the lake</th>
              <th>State</th>
              <td class="filler" />
              <td />
            </tr>
          </thead>
          <tbody>
            {tables.slice(0, showsAll ? undefined : MOST_SHOWN).map(({ name, state, reason, copy }) => {
              const target = mirror.isQuery
                ? listing?.tables.find((table) => fullName(table) === visible(name))
                : byUuid.get(mirror.uuids[name]!);
              const waits = !isMoving && state !== "stopped";
              return (
                <tr key={name}>
                  <td class="mono">{mirror.isQuery ? "a query" : visible(name)}</td>
                  <td class="mono">{target ? <a href={tableLink(target)}>{fullName(target)}</a> : "–"}</td>
                  <td>
                    <i class={`dot ${waits ? "quiet" : TONES[state]}`} />
                    {waits ? "waiting" : state}
                  </td>
                  <td class="prose muted">
                    {copy && <Progress copy={copy} />}
                    {reason && <Message text={reason} />}
                  </td>
                  <td class="row-actions">
                    {onResync && (
                      <button type="button" class="small" aria-label={`Resync ${name}`} onClick={() => onResync(name)}>
                        Resync
                      </button>
                    )}
                  </td>
                </tr>
              );
            })}
          </tbody>
        </table>
      </Scroller>
    </Section>
  );
}
