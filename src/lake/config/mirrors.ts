import { availableParallelism } from "node:os";
import { z } from "zod";
import { isLakeError, parseBytes, parseDurationMs } from "../../base/index.js";
import { DEFAULT_NAMESPACE, nameParts, type TableName } from "../../catalog/index.js";
import type { Lookback } from "../../feeds/index.js";
import { parseUrl } from "../../postgres/index.js";
import { jsonSchemaOf, writtenAs } from "./forms.js";
import { tableSchema } from "./tables.js";
import { duration, entryName, flag, integer, list, named, oneOf, parsed, size, text, wording } from "./values.js";

export function postgresUrl(value: string): string | undefined {
  try {
    parseUrl(value);
    return value;
  } catch (error) {
    // Connecting names a parameter that Lake cannot honour.
    return isLakeError(error, "refused") ? value : undefined;
  }
}

export const SOURCE_FORM =
  "a URL like postgres://user:password@host:5432/database, with any / or % in the password percent-encoded";

/** `true` stands for the usual name. */
function columnName(usual: string): z.ZodType<string | undefined> {
  const name = z.unknown().transform((input) => {
    const { success, data } = flag.safeParse(input);
    return success ? (data ? usual : undefined) : input;
  });
  return writtenAs(name.pipe(text.optional()), () => jsonSchemaOf(text)).optional();
}

function bytesPerSecond(value: string): number | undefined {
  const bytes = parseBytes(value.replace(/\s*\/\s*s(ec(ond)?)?$/i, ""));
  return bytes !== undefined && bytes >= 1024 ? bytes : undefined;
}

/** The default depends on the machine, so editors are not told of it. */
const parallelCopies = writtenAs(integer(1, 64).default(Math.min(4, Math.max(2, availableParallelism()))), () =>
  jsonSchemaOf(integer(1, 64)),
);

const tableMirrorSchema = z
  .strictObject({
    source: parsed(SOURCE_FORM, postgresUrl).describe("A postgres:// URL of the primary, not of a pooler."),
    commit_interval: duration("10ms", "1d").prefault("10s").describe("The longest that a change waits."),
    tables: list(tableSchema)
      .refine((rules) => rules.some(({ from }) => !from.startsWith("!")), 'only leaves tables out: put "*.*" first')
      .prefault(["*.*"])
      .describe("Names and patterns such as public.*. A leading ! leaves tables out."),
    keyless: oneOf("full", "skip")
      .default("full")
      .describe("A table without a key gets REPLICA IDENTITY FULL, or is skipped."),
    dropped_columns: oneOf("drop", "keep")
      .optional()
      .describe("Whether a column that the source drops stays in the lake."),
    dropped_partitions: oneOf("keep", "drop")
      .default("keep")
      .describe("Whether a departed partition's rows stay in the lake."),
    auto_copy_limit: size().prefault("50GB").describe("A larger table is copied again only by `lake resync`."),
    slot_warning: size().prefault("5GB").describe("Warns when the slot holds more WAL than this."),
    parallel_copies: parallelCopies.describe("How many connections read the source during a copy."),
    copy_rate: parsed("a size per second, such as 20MB/s", bytesPerSecond)
      .optional()
      .describe("Limits what all copies read, such as 20MB/s."),
    copy_from: parsed(SOURCE_FORM, postgresUrl).optional().describe("A physical replica from which copies are read."),
    history: flag.default(false).describe("Keeps a history of each table that does not say otherwise."),
    keep_history: duration("1s", "36500d").optional().describe("How far back histories reach. For ever by default."),
    initial_copy: flag.default(true).describe("Whether rows that are older than the mirror are copied."),
    mask_key: text.optional().describe("The secret of hash masks."),
    soft_delete: columnName("_deleted").describe("Keeps deleted rows, and marks them in _deleted or the column named."),
    synced_at: columnName("_synced_at").describe(
      "Records when each row was written, in _synced_at or the column named.",
    ),
  })
  .refine(
    ({ tables, mask_key }) => mask_key || !tables.some(({ mask }) => [...mask.values()].includes("hash")),
    "has a hash mask, so it needs mask_key: a long random secret, best from the environment",
  )
  .refine(
    ({ soft_delete, synced_at }) => !soft_delete || soft_delete !== synced_at,
    "needs different names for soft_delete and synced_at",
  );

function tableName(value: string): TableName | undefined {
  const parts = nameParts(value);
  return parts && { namespace: parts.length > 1 ? parts.slice(0, -1) : DEFAULT_NAMESPACE, name: parts.at(-1)! };
}

function lookback(value: string): Lookback | undefined {
  if (/^\d{1,15}$/.test(value)) return { steps: Number(value) };
  const ms = parseDurationMs(value);
  return ms !== undefined && Number.isSafeInteger(ms) ? { ms } : undefined;
}

const queryMirrorSchema = z
  .strictObject({
    source: parsed(SOURCE_FORM, postgresUrl).describe("A postgres:// URL."),
    query: text.describe("The SELECT whose result the table holds."),
    to: parsed("a table's name, such as public.names", tableName).describe("The lake table, such as public.names."),
    watermark: text.optional().describe("A time or integer column that rises whenever a row is written."),
    key: list(text).default([]).describe("The columns that tell rows apart."),
    lookback: parsed("a duration with a unit (s, m, h, d) or, for an integer watermark, a whole number", lookback)
      .optional()
      .describe("How long after its watermark was set a row may commit. 5m by default."),
    reconcile: flag.optional().describe("Finds late rows too, and with a key deletes. True by default."),
    refresh_interval: duration("100ms", "30d").prefault("30s").describe("The rest between refreshes."),
    parallel_copies: parallelCopies.describe("How many ranges a whole read takes at once."),
  })
  .refine(({ watermark, lookback }) => watermark || !lookback, { path: ["lookback"], error: "needs a watermark" });

/** Its keys tell which kind a mirror is meant to be, so that a mistake is worded for that kind alone. */
const mirrorSchema = z.unknown().transform((input, context) => {
  const isQuery = typeof input === "object" && input !== null && ["query", "watermark"].some((key) => key in input);
  const result = (isQuery ? queryMirrorSchema : tableMirrorSchema).safeParse(input, { error: wording });
  for (const issue of result.error?.issues ?? []) context.addIssue({ ...issue });
  return result.data ?? z.NEVER;
});

export const mirrorsSchema = named(
  writtenAs(mirrorSchema, () => ({ anyOf: [tableMirrorSchema, queryMirrorSchema].map(jsonSchemaOf) })),
  entryName,
);

export type MirrorSettings = z.output<typeof tableMirrorSchema>;
export type QuerySettings = z.output<typeof queryMirrorSchema>;
