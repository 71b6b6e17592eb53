import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { isAt, linkTo, useAddress } from "../client/address.js";
import { ApiError, news } from "../client/api.js";
import { type Loaded, useApi } from "../client/loading.js";
import { MirrorPage } from "../mirrors/mirror-page.js";
import { PageHead } from "../parts/layout.js";
import { Await, Empty } from "../parts/notices.js";
import { SqlPage } from "../sql/sql-page.js";
import { TablePage } from "../table/table-page.js";
import { ViewPage } from "../table/view-page.js";
import type { HealthInfo, Listing, MirrorInfo, SessionInfo } from "../wire.js";
import { Problems } from "./problems.js";
import { Sidebar } from "./sidebar.js";
import { SignIn } from "./sign-in.js";
import { Welcome } from "./welcome.js";

const LISTING_EVERY_MS = 10_000;
const MIRRORS_EVERY_MS = { watched: 2000, aside: 15_000 };

interface PageProps {
  readonly address: readonly string[];
  readonly session: SessionInfo;
  readonly listing: Loaded<Listing>;
  readonly mirrors: Loaded<{ readonly mirrors: readonly MirrorInfo[] }>;
}

function Missing({ what }: { readonly what: string }): JSX.Element {
  return (
    <>
      <PageHead title="Not found" />
      <Empty title={`There is no such ${what}`}>
        <p>It may have been renamed or removed, or your token may not reach it.</p>
        <a href={linkTo()}>Go to the start</a>
      </Empty>
    </>
  );
}

function Page({ address, session, listing, mirrors }: PageProps): JSX.Element {
  const [section, name] = address;
  if (section === "sql") return <SqlPage session={session} listing={listing.value} />;
  if (section === "tables")
    return (
      <Await of={{ ...listing, error: listing.value ? undefined : listing.error }}>
        {({ tables, views }) => {
          const [table, view] = [tables.find((each) => isAt(address, each)), views.find((each) => isAt(address, each))];
          if (table) return <TablePage key={table.uuid} table={table} place={address.slice(3)} session={session} />;
          return view ? <ViewPage view={view} /> : <Missing what="table" />;
        }}
      </Await>
    );
  if (section !== undefined && section !== "mirrors") return <Missing what="page" />;
  if (!session.role) return name ? <Missing what="mirror" /> : <Welcome session={session} listing={listing} />;
  return (
    <Await of={mirrors}>
      {({ mirrors: all }) => {
        const mirror = all.find((each) => name === undefined || each.name === name);
        if (mirror) return <MirrorPage key={mirror.name} mirror={mirror} session={session} listing={listing.value} />;
        return name ? <Missing what="mirror" /> : <Welcome session={session} listing={listing} />;
      }}
    </Await>
  );
}

function Workspace({ session }: { readonly session: SessionInfo }): JSX.Element {
  const address = useAddress();
  const pace = (address[0] ?? "mirrors") === "mirrors" ? "watched" : "aside";
  const listing = useApi<Listing>("tables", LISTING_EVERY_MS);
  const health = useApi<HealthInfo>(session.role && "health", MIRRORS_EVERY_MS[pace]);
  const loaded = useApi<{ mirrors: MirrorInfo[] }>(session.role && "mirrors", MIRRORS_EVERY_MS[pace]);
  // What was good news before the server stopped answering says nothing of now.
  const mirrors = loaded.error ? { ...loaded, value: undefined } : loaded;
  const main = useRef<HTMLElement>(null);
  const page = linkTo(...address.slice(0, 3));
  const firstPage = useRef<string | undefined>(page);
  useEffect(() => {
    if (page === firstPage.current) return;
    firstPage.current = undefined;
    scrollTo(0, 0);
    if (!main.current!.contains(document.activeElement)) main.current!.focus({ preventScroll: true });
  }, [page]);
  return (
    <div class="workspace">
      <button type="button" class="skip primary" onClick={() => main.current!.focus()}>
        Skip to the content
      </button>
      <Sidebar address={address} session={session} listing={listing.value} mirrors={mirrors.value?.mirrors ?? []} />
      <main ref={main} tabIndex={-1}>
        <Problems problems={health.value?.problems ?? []} mirrors={mirrors.value?.mirrors ?? []} />
        <Page address={address} session={session} listing={listing} mirrors={mirrors} />
      </main>
    </div>
  );
}

export function App(): JSX.Element {
  const session = useApi<SessionInfo>("session");
  useEffect(() => news.addEventListener("refused", session.reload), []);
  const { error, value } = session;
  if (error instanceof ApiError && [401, 403, 429].includes(error.status))
    return <SignIn refusal={error} onToken={session.reload} />;
  if (value) return <Workspace key={value.caller} session={value} />;
  return (
    <main class="door">
      <Await of={session}>{() => null}</Await>
    </main>
  );
}
