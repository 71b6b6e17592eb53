import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { linkTo } from "../client/address.js";
import { count, visible, whole } from "../client/words.js";
import { Section } from "../parts/layout.js";
import { Notice } from "../parts/notices.js";
import type { MirrorInfo, ProblemInfo } from "../wire.js";

const MOST_SHOWN = 3;

interface Props {
  readonly problems: readonly ProblemInfo[];
  readonly mirrors: readonly MirrorInfo[];
}

/** Stands above every page, for as long as the lake is unhealthy. */
export function Problems({ problems, mirrors }: Props): JSX.Element | null {
  const [showsAll, setShowsAll] = useState(false);
  if (problems.length === 0) return null;
  const toggle = problems.length > MOST_SHOWN && (
    <button type="button" class="small" onClick={() => setShowsAll(!showsAll)}>
      {showsAll ? "Show fewer" : `Show all ${whole(problems.length)}`}
    </button>
  );
  return (
    <Section
      title="Problems"
      note={`The lake is unhealthy, with ${count(problems.length, "problem")}.`}
      actions={toggle}
    >
      {problems.slice(0, showsAll ? undefined : MOST_SHOWN).map(({ part, table, cause, fix }) => (
        <Notice tone="bad" text={`${visible(table ? `${part}: ${table}` : part)}: ${cause}${fix ? `\n${fix}` : ""}`}>
          {mirrors.some(({ name }) => name === part) && <a href={linkTo("mirrors", part)}>Open</a>}
        </Notice>
      ))}
    </Section>
  );
}
