const MILLISECONDS = new Map(Object.entries({ ms: 1, s: 1e3, m: 6e4, min: 6e4, h: 36e5, d: 864e5, w: 6048e5 }));
const BYTES = new Map(
  ["k", "m", "g", "t"].flatMap((prefix, power): [string, number][] => [
    [`${prefix}b`, 1024 ** (power + 1)],
    [`${prefix}ib`, 1024 ** (power + 1)],
  ]),
).set("b", 1);

function parseQuantity(text: string, units: ReadonlyMap<string, number>): number | undefined {
  const match = /^(\d+(?:\.\d+)?)\s*([a-z]+)$/.exec(text.trim().toLowerCase());
  const unit = match && units.get(match[2]!);
  return unit ? Math.round(Number(match[1]) * unit) : undefined;
}

export function parseDurationMs(text: string): number | undefined {
  return parseQuantity(text, MILLISECONDS);
}

/** As in Postgres, a kB is 1024 bytes. */
export function parseBytes(text: string): number | undefined {
  return parseQuantity(text, BYTES);
}

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const amount = bytes / 1024 ** power;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function formatDuration(durationMs: number): string {
  if (durationMs < 1000) return `${Math.round(durationMs)} ms`;
  if (durationMs < 120_000) return `${Number((durationMs / 1000).toFixed(durationMs < 10_000 ? 1 : 0))} s`;
  if (durationMs < 7_200_000) return `${Math.round(durationMs / 60_000)} min`;
  if (durationMs < 172_800_000) return `${Number((durationMs / 3_600_000).toFixed(1))} h`;
  return count(Number((durationMs / 86_400_000).toFixed(1)), "day");
}

/** `count(1200, "row")` is "1,200 rows". */
export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en-US")} ${noun}${amount === 1 ? "" : "s"}`;
}
