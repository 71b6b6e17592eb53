import { readFile } from "node:fs/promises";
import type { Client } from "pg";
import { sleep } from "../base/index.js";

const PAUSE_BETWEEN_SALES_MS = 5;
const FIRST_ORDERS = 200_000;

/** How the application stores an order's amount, at each stage of its migration. */
const AMOUNTS = {
  amt: { columns: "amt", values: "cents / 100.0", total: "sum(amt)" },
  both: { columns: "amt, amount_cents", values: "cents / 100.0, cents", total: "sum(amt)" },
  cents: { columns: "amount_cents", values: "cents", total: "round(sum(amount_cents) / 100, 2)" },
};

export type Amounts = keyof typeof AMOUNTS;

async function connect(url: string): Promise<Client> {
  const { default: pg } = await import("pg");
  const client = new pg.Client(url);
  await client.connect();
  return client;
}

/** An application that keeps inserting, updating and deleting orders. */
export class Shop {
  transactions = 0;
  readonly #client: Client;
  #amounts = AMOUNTS.amt;
  #turn: Promise<unknown> = Promise.resolve();

  private constructor(client: Client) {
    this.#client = client;
  }

  static async open(url: string): Promise<Shop> {
    const client = await connect(url);
    await client.query(await readFile(new URL("shop.sql", import.meta.url), "utf8"));
    return new Shop(client);
  }

  /** Runs the action between two sales, while the rows hold still. */
  betweenSales<T>(action: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(action);
    this.#turn = result.catch(() => undefined);
    return result;
  }

  /** The number of orders, and the sum of their amounts. */
  async totals(): Promise<string[]> {
    const text = `SELECT count(*), ${this.#amounts.total} FROM orders`;
    return (await this.#client.query<string[]>({ text, rowMode: "array" })).rows.flat();
  }

  /** The application moves to these columns in the same instant. */
  migrate(sql: string, amounts: Amounts): Promise<void> {
    return this.betweenSales(async () => {
      await this.#client.query(sql);
      this.#amounts = AMOUNTS[amounts];
    });
  }

  async trade(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.betweenSales(() => this.#sell());
      await sleep(PAUSE_BETWEEN_SALES_MS, signal);
    }
  }

  async #sell(): Promise<void> {
    const waiting = ((++this.transactions * 4) % FIRST_ORDERS) + 4;
    const settle = this.transactions % 10 === 0 ? "DELETE FROM orders" : "UPDATE orders SET status = 'shipped'";
    await this.#client.query(
      `INSERT INTO orders (customer_id, items, ${this.#amounts.columns})
       SELECT 1 + floor(random() * 5000), 1, ${this.#amounts.values} FROM (SELECT (500 + random() * 20000)::int) sale(cents);
       ${settle} WHERE id = ${waiting}`,
    );
  }

  close(): Promise<void> {
    return this.#client.end();
  }
}
