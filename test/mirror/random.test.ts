import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { mirrorOf } from "../support/mirror.js";
import { startPostgres } from "../support/postgres.js";
import { CAST_BACK, expectVersionsEqual } from "./old-versions.js";
import { ACCIDENTS } from "./random-accidents.js";
import { RandomWorkload } from "./random-workload.js";
import { randomFrom, SEED } from "./seams.js";

const ROUNDS = Number(process.env.LAKE_TEST_ROUNDS ?? Object.keys(ACCIDENTS).length);
const TRANSACTIONS_AT_ONCE = 5;
const LEDGER = `CREATE TABLE total AS SELECT 0 AS n; CREATE TABLE entries (n int);
  CREATE TABLE notes (id int PRIMARY KEY, body text); ${CAST_BACK}`;
const BOOKING = "UPDATE public.total SET n = n + 1; INSERT INTO public.entries VALUES (1)";

test.each([true, false])(
  `through random writes, migrations and accidents, healthy means equal within the lag (trigger: %s, seed: ${SEED})`,
  { timeout: 60_000 * ROUNDS },
  async (trigger) => {
    const server = await startPostgres({ synchronous_commit: "local" });
    onTestFinished(() => server.stop());
    const database = "TEMPLATE template0 ENCODING 'SQL_ASCII'";
    const mirror = await mirrorOf(server, LEDGER, { trigger, database, mirror: { dropped_partitions: "drop" } });
    const [timing, random] = [randomFrom(SEED), randomFrom(2 * SEED + Number(trigger))];
    const workload = new RandomWorkload(await mirror.db.connect("owner"), random, trigger);
    await workload.setUp();
    await mirror.cli.start();
    await mirror.wait();

    const bookedAtMs: number[] = [];
    const verdicts = { healthy: 0, level: 0 };
    const checkStatus = async () => {
      const askedAtMs = Date.now();
      const { healthy, lagSeconds, tables } = await mirror.status();
      if (!healthy || lagSeconds === undefined) return;
      verdicts.healthy++;
      const due = bookedAtMs.filter((atMs) => atMs <= askedAtMs - lagSeconds * 1000).length;
      expect((await mirror.rows("total"))[0].n).toBeGreaterThanOrEqual(due);
      expect((await mirror.rows("entries")).length).toBeGreaterThanOrEqual(due);
      if (lagSeconds > 0) return;
      verdicts.level++;
      expect(tables).toHaveLength((await mirror.sourceTables()).length);
      await mirror.expectEqualNow();
    };
    const work = async () => {
      for (let left = TRANSACTIONS_AT_ONCE; left > 0; left--) {
        await workload.transaction(BOOKING);
        bookedAtMs.push(Date.now());
        await sleep(timing(4) === 0 ? timing(100) : 0);
        await checkStatus();
      }
    };
    const reconnect = async () => {
      await workload.reconnect(await mirror.db.connect("owner"));
      bookedAtMs.length = (await mirror.db.sql("TABLE total"))[0].n;
    };
    /** Each transaction writes to both, so a commit of part of one, or of one twice, would show. */
    const checkWholeTransactions = async () => {
      await mirror.cli.kill();
      const { tables } = await mirror.status();
      if (tables.every(({ name, state }) => !name.startsWith("public.") || state === "streaming"))
        expect(await mirror.rows("total")).toEqual([{ n: (await mirror.rows("entries")).length }]);
      await mirror.cli.start();
    };

    let untried: string[] = [];
    try {
      for (let round = 0; round < ROUNDS; round++) {
        if (untried.length === 0) untried = Object.keys(ACCIDENTS);
        const [accident] = untried.splice(timing(untried.length), 1);
        await work();
        workload.history.push(`-- ${accident}`);
        await ACCIDENTS[accident]({ server, mirror, work, reconnect });
        await checkStatus();
        await work();
        if (timing(3) === 0) await checkWholeTransactions();
        await mirror.wait();
        await mirror.expectEqualNow();
        await expectVersionsEqual(mirror);
        expect((await mirror.status()).problems).toEqual([]);
      }
      for (const level = verdicts.level; verdicts.level === level; await sleep(100)) await checkStatus();
      expect(verdicts.healthy).toBeGreaterThan(ROUNDS);
      expect(mirror.cli.log()).not.toMatch(/has a bug|could not be applied|row that the lake does not have/);
    } catch (error) {
      console.error(workload.history.slice(-40).join("\n"), mirror.cli.log().slice(-8000));
      throw error;
    }
  },
);
