import { type ErrorKind, isLakeError, LakeError, messageOf } from "../base/index.js";

interface Remedy {
  /** Matched against the SQLSTATE or Node's error code, a space, and the message. */
  readonly when: RegExp;
  readonly kind: ErrorKind;
  /** In place of the driver's words, where they would not help. */
  readonly says?: string;
  readonly fix?: string;
}

/** What each failure of the source means for Lake: the first match counts, and no match needs a person. */
const REMEDIES: readonly Remedy[] = [
  { when: /asks for a password/, kind: "failed", fix: "Put it in the URL, in PGPASSWORD or in ~/.pgpass." },
  {
    when: /Unknown authenticationOk|SASL: Only mechanism/,
    kind: "failed",
    says: "it asks for Kerberos or OAuth, which Lake does not speak.",
    fix: "In pg_hba.conf, let Lake's role in by a password or a client certificate.",
  },
  {
    when: /^28P01|SASL/,
    kind: "failed",
    fix: "Check the user and password in the URL. The password may also come from PGPASSWORD or ~/.pgpass.",
  },
  {
    when: /require_auth|channel_binding/,
    kind: "failed",
    fix: "Check the method in pg_hba.conf. If that is right, someone may be posing as the server.",
  },
  {
    when: /^28000 .*(no encryption|SSL off)/,
    kind: "failed",
    fix: "Check sslmode in the URL, and that pg_hba.conf lets this host in.",
  },
  { when: /^28000/, kind: "failed", fix: "Check the user in the URL, and that pg_hba.conf lets it in." },
  { when: /^3D000/, kind: "failed", fix: "Check the database name at the end of the URL." },
  { when: /does not support TLS/, kind: "failed", fix: "Turn TLS on in the server, or put sslmode=prefer in the URL." },
  {
    when: /^\w*(CERT|CRL|ERR_TLS|ERR_SSL|UNABLE_TO_)/,
    kind: "failed",
    fix: "TLS failed. Name the server's CA with sslrootcert=FILE in the URL, and use the host name that its certificate has.",
  },
  {
    when: /target_session_attrs/,
    kind: "unavailable",
    fix: "Unless a failover is under way, check the hosts in the URL.",
  },
  {
    when: /^42501 .*row-level security/,
    kind: "failed",
    fix: "Row security would hide rows from the copy. Give Lake's role BYPASSRLS, or leave the table out.",
  },
  {
    when: /^(22021|22P05)/,
    kind: "failed",
    fix: "Iceberg's strings are UTF-8. Correct the value in the source, or exclude its column.",
  },
  { when: /^42501/, kind: "failed", fix: "Run `lake doctor` for the SQL that grants what is missing." },
  {
    when: /^53300 .*for role/,
    kind: "unavailable",
    fix: "Run `lake doctor` for the SQL that raises the role's limit, or lower parallel_copies.",
  },
  {
    when: /^53400 .*slots/,
    kind: "failed",
    fix: "Drop an unused slot (see pg_replication_slots), or raise max_replication_slots and restart Postgres.",
  },
  {
    when: /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ENOENT|EHOSTUNREACH|ENETUNREACH|ETIMEDOUT|EADDRNOTAVAIL|EAFNOSUPPORT)|timeout expired/,
    kind: "unavailable",
    fix: "Check the host and port in the URL, and that Postgres is running.",
  },
  // Lost connections, shutdowns, lack of resources, locks, deadlocks, and a slot that its last user still holds.
  { when: /^(08|53|57|40|55P03|55006|25006|ECONN|EPIPE)|Connection terminated|not queryable/, kind: "unavailable" },
];

/** The SQLSTATE of an error from Postgres, however it was wrapped. */
export function sqlState(error: unknown): string | undefined {
  const original = isLakeError(error) ? error.cause : error;
  return original instanceof Error && "code" in original ? String(original.code) : undefined;
}

export function sourceError(error: unknown, place: string): LakeError {
  if (isLakeError(error)) return error;
  const remedy = REMEDIES.find(({ when }) => when.test(`${sqlState(error)} ${messageOf(error)}`));
  const message = `Postgres at ${place}: ${remedy?.says ?? messageOf(error)}`;
  return new LakeError(remedy?.kind ?? "failed", message, { fix: remedy?.fix, cause: error });
}
