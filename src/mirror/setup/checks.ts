import { count, isLakeError } from "../../base/index.js";
import {
  Connection,
  grantsSql,
  type LakeObjects,
  OLDEST_VERSION,
  type Publication,
  quoteName,
  type Server,
  sourceName,
  sqlState,
} from "../../postgres/index.js";
import type { Finding } from "../model/api.js";
import type { ChosenTable } from "./choice.js";

const NAMED_TABLES = 5;

function problem(message: string, fix: string | undefined, sql?: string): Finding {
  return { level: "problem", message, fix, sql };
}

export function listed(names: readonly string[]): string {
  const more = names.length > NAMED_TABLES ? ` and ${count(names.length - NAMED_TABLES, "other")}` : "";
  return names.slice(0, NAMED_TABLES).join(", ") + more;
}

/** What keeps any mirror from running on this server. */
export function serverProblems(server: Server): Finding[] {
  const problems: Finding[] = [];
  if (server.version < OLDEST_VERSION) {
    problems.push(
      problem(`The source runs Postgres ${Math.floor(server.version / 10000)}.`, "Upgrade it to 14 or later."),
    );
  }
  if (server.isReplica) problems.push(problem("The source is a replica.", "Point the source URL at the primary."));
  if (server.walLevel !== "logical") {
    const fix = "Set it, and restart Postgres. On a hosted service, turn on logical replication in its settings.";
    problems.push(
      problem(
        `The source has wal_level = ${server.walLevel}, but needs logical.`,
        fix,
        "ALTER SYSTEM SET wal_level = logical;",
      ),
    );
  }
  return problems;
}

/** What keeps a slot, a publication and the schema `_lake` from being created. */
export function setupProblems(server: Server, objects: LakeObjects | undefined, hasSlot: boolean): Finding[] {
  const problems: Finding[] = [];
  if (!hasSlot && server.freeSlots <= 0) {
    const fix =
      "Drop an unused one with pg_drop_replication_slot, or raise max_replication_slots and restart Postgres.";
    problems.push(
      problem("The source has no free replication slot.", fix, "SELECT slot_name, active FROM pg_replication_slots;"),
    );
  }
  if (!hasSlot && !server.mayCreate) {
    const sql = `GRANT CREATE ON DATABASE ${quoteName(server.database)} TO ${quoteName(server.role)};`;
    problems.push(
      problem(
        `The role ${server.role} may not create a publication in ${server.database}.`,
        "Grant it the right.",
        sql,
      ),
    );
  }
  if (objects && !objects.usable && !objects.owned) {
    problems.push(
      problem(
        `The role ${server.role} may not use the source's schema _lake.`,
        "Have its owner grant the rights.",
        grantsSql(server.role, objects.hasTriggers),
      ),
    );
  }
  return problems;
}

/** Another role comes to own the publication by a restore, or by REASSIGN OWNED. */
export function publicationProblems({ role }: Server, name: string, publication: Publication | undefined): Finding[] {
  if (!publication || publication.isOwned) return [];
  const sql = `ALTER PUBLICATION ${quoteName(name)} OWNER TO ${quoteName(role)};`;
  return [problem(`The role ${role} no longer owns the mirror's publication.`, "Have its owner give it back.", sql)];
}

/** Connects as the stream will, which is the only sure test of the role's right, of pg_hba.conf and of a pooler. */
export async function replicationProblems(db: Connection, url: string, { role }: Server): Promise<Finding[]> {
  try {
    const replication = await Connection.open(url, { replication: true });
    await replication.query("IDENTIFY_SYSTEM").finally(() => replication.close());
    return [];
  } catch (error) {
    if (!isLakeError(error)) throw error;
    if (sqlState(error) === "42501") {
      const fix = `Give it the right. On Amazon RDS that is GRANT rds_replication TO ${quoteName(role)}.`;
      return [problem(`The role ${role} may not replicate.`, fix, `ALTER ROLE ${quoteName(role)} REPLICATION;`)];
    }
    if (await db.isPooled()) {
      return [
        problem(
          "The source URL leads to a connection pooler, which cannot carry replication.",
          "Use the database's direct host and port.",
        ),
      ];
    }
    const fix = sqlState(error) === "53300" ? "Raise max_wal_senders, and restart Postgres." : error.fix;
    return [problem(`A replication connection failed. ${error.message}`, fix)];
  }
}

export function tableProblems({ role }: Server, chosen: Iterable<ChosenTable>): Finding[] {
  const tables = [...chosen];
  const problems: Finding[] = [];
  const [grantee, leaveOut] = [quoteName(role), 'or leave tables out with "!schema.table" under tables:.'];
  const names = (some: readonly ChosenTable[]): string => listed(some.map(({ shape }) => sourceName(shape)));
  const lines = (statements: readonly string[]): string => [...new Set(statements)].join("\n");

  const foreign = tables.filter(({ listed }) => listed.otherOwner);
  if (foreign.length > 0) {
    const sql = lines(
      foreign.map(({ listed, shape }) =>
        ownershipSql(listed.otherOwner!, grantee, quoteName(shape.schema, shape.name), listed.superuserOwns),
      ),
    );
    problems.push(
      problem(
        `Only an owner may publish a table, and ${role} does not own ${names(foreign)}.`,
        `Let it act as their owner, ${leaveOut}`,
        sql,
      ),
    );
  }
  const unreadable = tables.filter(({ listed }) => !listed.readable);
  if (unreadable.length > 0) {
    const parts = unreadable.flatMap(({ shape }) => [shape, ...shape.leaves]);
    const sql = lines(
      parts.flatMap(({ schema, name }) => [
        `GRANT USAGE ON SCHEMA ${quoteName(schema)} TO ${grantee};`,
        `GRANT SELECT ON ${quoteName(schema, name)} TO ${grantee};`,
      ]),
    );
    problems.push(
      problem(`The role ${role} may not read ${names(unreadable)}.`, `Grant it the right, ${leaveOut}`, sql),
    );
  }
  const hidden = tables.filter(({ listed }) => listed.hidesRows);
  if (hidden.length > 0) {
    problems.push(
      problem(
        `Row security would hide rows of ${names(hidden)} from the copy.`,
        `Give ${role} BYPASSRLS, ${leaveOut}`,
        `ALTER ROLE ${grantee} BYPASSRLS;`,
      ),
    );
  }
  return problems;
}

/** Membership in a superuser's role would give away far more than the table. */
function ownershipSql(owner: string, grantee: string, table: string, superuserOwns: boolean): string {
  return superuserOwns ? `ALTER TABLE ${table} OWNER TO ${grantee};` : `GRANT ${owner} TO ${grantee};`;
}
