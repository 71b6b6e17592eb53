import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { linkTo } from "../client/address.js";
import { setToken } from "../client/api.js";
import { visible } from "../client/words.js";
import { labelOf, toneOf } from "../mirrors/states.js";
import { Icon } from "../parts/icon.js";
import type { Listing, MirrorInfo, SessionInfo } from "../wire.js";
import { TableTree } from "./table-tree.js";
import { ThemeButton } from "./theme.js";

interface Props {
  readonly address: readonly string[];
  readonly session: SessionInfo;
  readonly listing: Listing | undefined;
  readonly mirrors: readonly MirrorInfo[];
}

function signOut(): void {
  setToken(undefined);
  location.replace(location.pathname);
}

export function Sidebar({ address, session, listing, mirrors }: Props): JSX.Element {
  // Only a narrow window ever closes it.
  const [isOpen, setOpen] = useState(false);
  useEffect(() => setOpen(false), [address]);
  const [section = "mirrors", name = mirrors[0]?.name] = address;
  return (
    <aside class={isOpen ? "sidebar open" : "sidebar"}>
      <header>
        <a class="brand" href={linkTo()}>
          <img src="icon.svg" alt="" />
          Lake
        </a>
        <button
          type="button"
          class="plain menu"
          aria-label="Menu"
          aria-expanded={isOpen}
          onClick={() => setOpen(!isOpen)}
        >
          <Icon name="menu" />
        </button>
      </header>
      <nav aria-label="Lake">
        <a class="item" href={linkTo("sql")} aria-current={section === "sql" && "page"}>
          <Icon name="sql" />
          <span>SQL</span>
        </a>
        {mirrors.length > 0 && <h2>Mirrors</h2>}
        {mirrors.map((mirror) => (
          <a
            class="item"
            href={linkTo("mirrors", mirror.name)}
            aria-current={section === "mirrors" && name === mirror.name && "page"}
          >
            <i class={`dot ${toneOf(mirror)}`} />
            <span>{visible(mirror.name)}</span>
            <small>{labelOf(mirror)}</small>
          </a>
        ))}
        <h2>Tables</h2>
        {listing && <TableTree address={address} listing={listing} />}
      </nav>
      <footer>
        <p title={session.caller}>
          {session.needsToken ? visible(session.caller) : location.host}
          <small>{session.needsToken ? (session.role ?? "some namespaces") : "no token needed"}</small>
        </p>
        <ThemeButton />
        {session.needsToken && (
          <button type="button" class="plain" title="Sign out" aria-label="Sign out" onClick={signOut}>
            <Icon name="leave" />
          </button>
        )}
      </footer>
    </aside>
  );
}
