import type { StoredTable } from "../../catalog/index.js";
import { type SourceName, sourceName } from "../../postgres/index.js";
import { hasBequest } from "../apply/draft.js";
import { destination } from "../state/records.js";
import { draftOf, type MirrorTerms, targetOf } from "../state/runtime.js";
import type { PendingCommit } from "./pending-commit.js";

/** A table that gets its name in this commit, and the one that it had, if any. */
export interface Naming {
  readonly oid: number;
  readonly table: StoredTable | undefined;
  readonly from: SourceName | undefined;
}

interface Vacancy {
  readonly uuid: string;
}

function vacancyKey(name: SourceName): `vacated/${string}` {
  return `vacated/${sourceName(name)}`;
}

/**
 * A table is often swapped for a twin by two renames, in one transaction or two. So a name that a table leaves is put on
 * record, and the next table of that name inherits what only the lake had under it.
 */
export async function handOnNames(
  runtime: MirrorTerms,
  commit: PendingCommit,
  namings: readonly Naming[],
): Promise<void> {
  const { state } = runtime;
  const named = namings.flatMap(({ oid, ...rest }) => {
    const record = commit.get(oid);
    return record ? [{ record, ...rest }] : [];
  });
  const vacancies = new Map<`vacated/${string}`, Vacancy | undefined>();
  for (const { record, table, from } of named) {
    if (from && hasBequest(draftOf(record, table), targetOf(runtime, record, table)))
      vacancies.set(vacancyKey(from), { uuid: record.uuid });
  }
  for (const { record } of named) {
    const key = vacancyKey(destination(record));
    const vacancy = vacancies.get(key) ?? (await state.read(key));
    if (!vacancy) continue;
    vacancies.set(key, undefined);
    const need = { leaves: [], reason: "it took the name of another table", inherits: vacancy.uuid };
    if (vacancy.uuid !== record.uuid) commit.apply(record, { kind: "needs-refresh", need });
  }
  for (const [key, vacancy] of vacancies) commit.state.push(state.change(key, vacancy));
}
