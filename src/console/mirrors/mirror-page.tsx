import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { orderMirror } from "../client/api.js";
import { useAction } from "../client/loading.js";
import { bytes, count, duration, visible, whole } from "../client/words.js";
import { Dialog } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { type Figure, Figures, PageHead, Section } from "../parts/layout.js";
import { Badge, Failure, Notice } from "../parts/notices.js";
import type { Listing, MirrorInfo, SessionInfo } from "../wire.js";
import { ActivityCharts } from "./activity.js";
import { Rejects, SchemaChanges } from "./logs.js";
import { MirroredTables } from "./mirrored-tables.js";
import { adviceOn, labelOf, toneOf } from "./states.js";

const MOST_WARNINGS = 4;

function figuresOf({ lagSeconds, lagBytes, slot, slotBytes, tables, position, isQuery }: MirrorInfo): Figure[] {
  const states = ["copying", "held", "stopped"].flatMap((state) => {
    const { length } = tables.filter((table) => table.state === state);
    return length > 0 ? `${whole(length)} ${state}` : [];
  });
  const lag = lagSeconds === undefined ? "unknown" : duration(lagSeconds);
  if (isQuery) return [{ label: "Age of the rows", value: lag, note: "since the query was last read" }];
  return [
    { label: "Lag", value: lag, note: lagBytes !== undefined && `${bytes(lagBytes)} of WAL behind` },
    { label: "Slot holds", value: slotBytes === undefined ? undefined : bytes(slotBytes), note: slot },
    { label: "Tables", value: whole(tables.length), note: states.join(", ") || (tables.length > 0 && "all copied") },
    { label: "Position", value: position, note: position && "in the source's log" },
  ];
}

function Warnings({ warnings }: { readonly warnings: readonly string[] }): JSX.Element | null {
  const [showsAll, setShowsAll] = useState(false);
  if (warnings.length === 0) return null;
  const toggle = warnings.length > MOST_WARNINGS && (
    <button type="button" class="small" onClick={() => setShowsAll(!showsAll)}>
      {showsAll ? "Show fewer" : `Show all ${whole(warnings.length)}`}
    </button>
  );
  return (
    <Section title="Warnings" actions={toggle}>
      {warnings.slice(0, showsAll ? undefined : MOST_WARNINGS).map((text) => (
        <Notice tone="warn" text={text} />
      ))}
    </Section>
  );
}

/** Without a table, it copies them all. */
function ResyncDialog({
  mirror,
  table,
  onClose,
}: {
  mirror: MirrorInfo;
  table?: string;
  onClose(): void;
}): JSX.Element {
  const { error, isBusy, start } = useAction();
  const resync = (): void =>
    start(() => orderMirror(mirror.name, "resync", { tables: table === undefined ? [] : [table] }).then(onClose));
  const confirm = (
    <button type="button" class="primary" aria-busy={isBusy} onClick={resync}>
      Copy again
    </button>
  );
  const what = table === undefined ? count(mirror.tables.length, "table") : visible(table);
  return (
    <Dialog title={`Copy ${what} again?`} confirm={confirm} onClose={onClose}>
      <p>
        Lake reads every row from the source, which puts load on it. Readers see the present rows until the new copy is
        swapped in, in one commit.
      </p>
      {mirror.state === "paused" && <Notice tone="warn" text="The copy starts once the mirror is resumed." />}
      <Failure error={error} />
    </Dialog>
  );
}

interface Props {
  readonly mirror: MirrorInfo;
  readonly session: SessionInfo;
  readonly listing: Listing | undefined;
}

export function MirrorPage({ mirror, session, listing }: Props): JSX.Element {
  const [resyncing, setResyncing] = useState<{ readonly table?: string }>();
  const { error, isBusy, start } = useAction();
  const { name, state, lastError, isQuery } = mirror;
  const [isAdmin, isPaused, advice] = [session.role === "admin", state === "paused", adviceOn(mirror)];
  const has = (table: string): boolean =>
    Boolean(listing?.tables.some(({ namespace, name }) => namespace[0] === "_lake" && name === table));
  const actions = isAdmin && (
    <>
      <button
        type="button"
        aria-busy={isBusy}
        onClick={() => start(() => orderMirror(name, isPaused ? "resume" : "pause"))}
      >
        <Icon name={isPaused ? "play" : "pause"} />
        {isBusy ? "Waiting…" : isPaused ? "Resume" : "Pause"}
      </button>
      <button type="button" disabled={mirror.tables.length === 0} onClick={() => setResyncing({})}>
        <Icon name="resync" />
        Resync all
      </button>
    </>
  );
  return (
    <>
      <PageHead title={visible(name)} actions={actions}>
        <span role="status">
          <Badge tone={toneOf(mirror)}>{labelOf(mirror)}</Badge>
        </span>
        {isQuery && <Badge>follows a query</Badge>}
      </PageHead>
      <Failure error={error} />
      {advice && <Notice tone={state === "new" ? "busy" : "warn"} text={advice} />}
      {lastError && state !== "failing" && <Notice tone="bad" text={`Its last error: ${lastError}`} />}
      <Figures figures={figuresOf(mirror)} />
      {!isQuery && <ActivityCharts mirror={name} />}
      <Warnings warnings={mirror.warnings} />
      <MirroredTables
        mirror={mirror}
        listing={listing}
        onResync={isAdmin ? (table) => setResyncing({ table }) : undefined}
      />
      {has("rejects") && mirror.tables.length > 0 && <Rejects mirror={mirror} />}
      {has("schema_changes") && <SchemaChanges mirror={mirror} />}
      {resyncing && <ResyncDialog mirror={mirror} {...resyncing} onClose={() => setResyncing(undefined)} />}
    </>
  );
}
