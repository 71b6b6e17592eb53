import { count, formatDuration, invariant, LakeError, sleep } from "../base/index.js";
import { currentSnapshot } from "../format/index.js";
import type { Lake, Mirror } from "../lake/index.js";
import type { Session } from "../planner/index.js";
import { planScan, tableReader } from "../reader/index.js";
import type { Amounts, Shop } from "./shop.js";

const TRADING_MS = 500;
const DASHBOARD_REFRESH_MS = 200;
const OLD_QUERY = "SELECT count(*), sum(amt) FROM orders_v1";
const OLD_COLUMNS = '{from: public.orders, old_columns: {amt: "amount_cents / 100.0"}}';

export interface Stage {
  readonly shop: Shop;
  readonly lake: Lake;
  readonly mirror: Mirror;
  readonly session: Session;
  /** Adds an entry to the mirror's `tables:`, and has the mirror take it on. */
  readonly configure: (entry: string) => Promise<void>;
  readonly say: (text: string) => void;
  readonly signal: AbortSignal;
}

function catchUp({ mirror, signal }: Stage): Promise<void> {
  return mirror.wait(signal);
}

async function dataFiles({ lake }: Stage): Promise<Set<string>> {
  const { metadata } = await lake.catalog.loadTable({ namespace: ["public"], name: "orders" });
  const tasks = await planScan(tableReader(lake.storage), metadata, currentSnapshot(metadata));
  return new Set(tasks.map(({ file }) => file.path));
}

/** The shop holds still meanwhile, so that both are asked about the same rows. */
async function compareTotals(stage: Stage): Promise<void> {
  const { shop, session, say, signal } = stage;
  await sleep(TRADING_MS, signal);
  const [source, lake] = await shop.betweenSales(async () => {
    await catchUp(stage);
    return [await shop.totals(), (await session.query(OLD_QUERY, { signal })).rows[0] ?? []] as const;
  });
  const line = (where: string, [orders, total]: readonly unknown[]): string =>
    `     ${where.padEnd(10)} ${orders} orders, total ${total}`;
  say(`${line("Postgres:", source)}\n${line("orders_v1:", lake)}\n`);
  if (String(source) !== String(lake)) throw new LakeError("failed", "The lake differs from Postgres.");
}

async function migrate(stage: Stage, statement: string, amounts: Amounts): Promise<void> {
  const before = await dataFiles(stage);
  await stage.shop.migrate(statement, amounts);
  const startedMs = performance.now();
  await catchUp(stage);
  const took = formatDuration(performance.now() - startedMs);
  const after = await dataFiles(stage);
  const replaced = [...before].filter((path) => !after.has(path)).length;
  stage.say(`   ${statement};\n     In the lake ${took} later. Data files replaced: ${replaced} of ${before.size}.`);
  await compareTotals(stage);
}

/** Runs the dashboard's query over and over during the action, and gives the number of answers. */
async function underDashboard({ session, signal }: Stage, action: () => Promise<void>): Promise<number> {
  let [isDone, answers] = [false, 0];
  const refresh = async (): Promise<void> => {
    for (; !isDone; answers++) {
      const { rows } = await session.query(OLD_QUERY, { signal });
      invariant(
        rows[0]?.every((total) => Number(total) > 0),
        "an old schema version keeps its values",
      );
      await sleep(DASHBOARD_REFRESH_MS, signal);
    }
  };
  await Promise.all([refresh(), action().finally(() => (isDone = true))]);
  return answers;
}

export async function tellStory(stage: Stage): Promise<void> {
  const { say, shop } = stage;
  say("\n1. The shop is taking orders. Lake copies its tables to Iceberg, and a dashboard reads them.\n");
  say(`   ${OLD_QUERY}`);
  await catchUp(stage);
  await compareTotals(stage);

  const answers = await underDashboard(stage, async () => {
    say("2. Expand: the shop moves to whole cents, and writes both columns for a while.\n");
    await migrate(stage, "ALTER TABLE orders ADD amount_cents bigint", "both");
    await migrate(stage, "UPDATE orders SET amount_cents = amt * 100 WHERE amount_cents IS NULL", "both");
    say("3. One entry in lake.yaml says how the old column follows from the new one.\n");
    say(`   - ${OLD_COLUMNS}\n`);
    await stage.configure(OLD_COLUMNS);
    say("4. Contract: the old column goes, and new orders have only cents.\n");
    await migrate(stage, "ALTER TABLE orders DROP amt", "cents");
  });
  const traded = count(shop.transactions, "transaction");
  say(`Through ${traded}, the dashboard's query was answered ${count(answers, "time")}, and never failed.`);
}
