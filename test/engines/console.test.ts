import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Browser, Locator, Page } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { consoleLake } from "../console/console-lake.js";
import { startBrowser } from "../support/browser.js";
import { enginePython } from "../support/engines/install.js";
import { TestLake } from "../support/lake.js";
import { startPostgres, type TestDatabase, type TestPostgres } from "../support/postgres.js";

const MARKUP = `<img src=x onerror=alert(1)>'"; --/#%`;
const quoted = (name: string) => `"${name.replaceAll('"', '""')}"`;
const literal = (text: string) => `'${text.replaceAll("'", "''")}'`;

let browser: Browser;
let postgres: TestPostgres;
let source: TestDatabase;
let api: ReturnType<typeof consoleLake>;

beforeAll(async () => {
  [browser, postgres] = await Promise.all([startBrowser(), startPostgres()]);
  source = await postgres.createDatabase();
  await source.sql(`
    CREATE SCHEMA sales;
    CREATE TABLE sales.orders (id int PRIMARY KEY, amt int, coupon text);
    INSERT INTO sales.orders VALUES (1, 10, 'WELCOME'), (2, 20, NULL);
    CREATE TABLE ${quoted(MARKUP)} (${quoted(MARKUP)} text PRIMARY KEY, pay numeric(4, 2));
    COMMENT ON COLUMN ${quoted(MARKUP)}.pay IS '<script>alert(2)</script>';
    INSERT INTO ${quoted(MARKUP)} VALUES (${literal(MARKUP)}, 'NaN'), (E'a\\u202eb\\nc', 1), (repeat('w', 5000), 2);
    CREATE TABLE ".." ("__proto__" int PRIMARY KEY)`);
  api = consoleLake(
    { clients: [{ id: "bi", secret: "s3cret", role: "read" }] },
    { source: source.url, mirror: { tables: ["*.*", { from: "public.*", types: { pay: "decimal(4, 2)" } }] } },
  );
  await api.lake.start();
  await api.lake.wait();
  await api.admin.apply("CALL system.create_tag('orders', 'before')");
  for (const change of ["RENAME amt TO amount", "ALTER amount TYPE bigint", "DROP coupon"])
    await source.sql(`ALTER TABLE sales.orders ${change}`);
  await source.sql("INSERT INTO sales.orders VALUES (3, 30)");
  await api.lake.wait();
});

afterAll(async () => {
  await Promise.all([browser.close(), api.lake.dispose()]);
  await postgres.stop();
});

/** The test fails if the page throws, breaks its policy, opens an alert or asks another server for anything. */
async function open(token: string | undefined, address = "", uri = api.lake.uri): Promise<Page> {
  const page = await browser.newPage();
  const faults: string[] = [];
  page.setDefaultTimeout(30_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on("request", (request) => request.url().startsWith(uri) || faults.push(request.url()));
  page.on("console", (line) => /^(Failed to load resource|\[DOM])/.test(line.text()) || faults.push(line.text()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(`${uri}/#/${address}`);
  if (token) await signIn(page, token);
  return page;
}

async function signIn(page: Page, token: string): Promise<void> {
  await page.getByLabel("Access token").fill(token);
  await page.keyboard.press("Enter");
}

async function shows(where: Locator, text: string | RegExp): Promise<void> {
  const said = expect.poll(async () => (await where.allInnerTexts()).join(" ").replace(/\s+/g, " "), {
    timeout: 30_000,
  });
  await said.toMatch(text);
}

/** Presses Tab until the focus is there, and then Enter. */
async function tabTo(page: Page, target: Locator): Promise<void> {
  await target.waitFor();
  for (let presses = 0; !(await target.evaluate((element) => element === document.activeElement)); presses++) {
    if (presses > 60) throw new Error(`The keyboard does not reach ${target}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}

const button = (page: Page | Locator, name: string) => page.getByRole("button", { name, exact: true });
const link = (page: Page | Locator, name: string) => page.getByRole("link", { name, exact: true });
const section = (page: Page, name: string) => page.getByRole("region", { name, exact: true });

test("an admin watches a mirror, and pauses, resumes and resyncs it", async () => {
  const page = await open("wrong");
  await shows(page.getByRole("alert"), "does not know the token");
  await signIn(page, "admin");
  await shows(page.locator(".page-head"), "app streaming");
  await shows(page.locator(".figures"), /Slot holds [\d.]+ [kM]?B lake_app/);
  await shows(section(page, "Warnings"), "To hold every value");
  await shows(section(page, "Schema changes"), "rename column amt → amount");
  await shows(section(page, "Rejects"), `${MARKUP} NaN`);
  await shows(page.locator(".chart").nth(1), /peak [\d.]+/);
  await page.getByRole("slider", { name: "Changes a second" }).press("End");
  await shows(page.locator(".chart").nth(1), /[\d.]+ at \d\d:\d\d/);

  await button(page, "Pause").click();
  await shows(page.locator("main"), /app paused .*holds WAL/);
  await shows(page.locator("main > :first-child"), /Problems .*unhealthy.*app: .*paused.*lake resume app/);
  await button(page, "Resume").click();
  await button(page, "Resync sales.orders").click();
  await button(page.getByRole("dialog"), "Copy again").click();
  await expect.poll(() => api.lake.log(), { timeout: 30_000 }).toContain("told to resync by token admin");
  await api.lake.wait();
});

test("the keyboard alone finds a table, reads its columns' lives and readers, and retires a version", async () => {
  await api.reader.get("/v1/namespaces/sales/tables/orders_v2", { headers: { "user-agent": MARKUP } });
  const page = await open("writer");
  await page.getByLabel("Find a table").waitFor();
  await page.keyboard.type("/ord\n");
  await shows(page.locator("main"), /sales.orders version 3 .*3 rows.* amount long optional/);
  await tabTo(page, link(page, "Versions"));
  await shows(page.locator(".lives tbody"), "id int amt int amount int → long renamed, widened coupon string dropped");
  await shows(
    page.locator(".readers"),
    /orders_v2 token reader <img.* 1 .*in use ?Retire… orders_v1 No load on record/,
  );

  await tabTo(page, button(page, "Retire orders_v2"));
  await shows(page.getByRole("dialog"), /has had 1 reader.*breaks queries that name orders_v2/);
  await page.keyboard.press("Escape");
  await shows(page.locator(":focus"), "Retire…");
  await page.keyboard.press("Enter");
  await shows(page.getByRole("dialog"), "breaks queries");
  await tabTo(page, button(page, "Apply"));
  await shows(page.locator(".lives thead"), /v2 ?retired/);
  expect((await api.reader.get("/v1/namespaces/sales/tables/orders_v2")).status).toBe(404);
});

test("a table shows its history, files, rows at any version or ref, and snippets without the token", async () => {
  const page = await open("reader", "tables/sales/orders/history");
  await link(page, "before").click();
  await shows(section(page, "Preview"), /amt .* WELCOME .*2 rows/);
  await page.getByLabel("As of").selectOption("version 1");
  await shows(section(page, "Preview"), /amt .* coupon .*3 rows/);
  await link(page, "History").click();
  await page.locator(".history .mono a").first().click();
  await shows(page.locator(".result"), /amount .*3 rows/);
  await link(page, "Files").click();
  await shows(page.locator("main"), /good shape.*Data files [12] /);
  await link(page, "Connect").click();
  for (const engine of ["DuckDB", "Spark", "PyIceberg", "Trino"]) {
    await page.getByLabel(engine).check();
    await shows(page.locator(".snippet"), new RegExp(`${api.lake.uri}.*YOUR_TOKEN.*sales.{1,4}orders`));
  }
});

test("the snippets for DuckDB and PyIceberg run as they stand, and both then show as readers", async () => {
  const page = await open("writer", "tables/sales/orders/connect");
  await page.getByRole("combobox").selectOption("orders_v1");
  const snippet = async (engine: string, mark: string) => {
    await page.getByLabel(engine).check();
    await shows(page.locator(".code"), new RegExp(`${mark}.*orders_v1`));
    return (await page.locator(".code").innerText()).replace("YOUR_TOKEN", "reader");
  };
  // The extension comes from its Python package, so that nothing is downloaded.
  const sql = (await snippet("DuckDB", "ATTACH")).replace("INSTALL iceberg;", "");
  const script = `import duckdb, duckdb_engine
duckdb_engine.load_extensions(duckdb)
print(duckdb.sql(${JSON.stringify(sql)}).columns)
${await snippet("PyIceberg", "load_catalog")}`;
  const cwd = new URL("../support/engines", import.meta.url);
  const { stdout } = await promisify(execFile)(await enginePython(), ["-c", script], { cwd });
  expect(stdout).toMatch(/^\['id', 'amt', 'coupon']\npyarrow.Table.*amt: int64/s);
  await link(page, "Versions").click();
  await shows(page.locator(".readers"), /orders_v1 token reader PyIceberg.* token reader duckdb/);
});

test("names and values that look like markup, SQL or paths stay text on every page", async () => {
  await api.admin.apply(`CALL system.create_branch(${literal(quoted(MARKUP))}, ${literal(MARKUP)})`);
  const page = await open("admin");
  await link(page.locator(".tree"), MARKUP).click();
  await shows(page.locator("h1"), `public.${MARKUP}`);
  for (const [tab, text] of [
    ["Columns", "<script>alert(2)</script>"],
    ["Versions", `${MARKUP}_v1`],
    ["Files", "Data files by size"],
    ["Connect", `lake.public.${quoted(MARKUP)} LIMIT`],
    ["History", "2 branches"],
  ] as const) {
    await link(page, tab).click();
    await shows(page.locator("main"), text);
    expect(await page.locator("main img, main script").count()).toBe(0);
  }
  await link(page.locator("main"), MARKUP).click();
  for (const value of [`${MARKUP} NULL`, "a\\u202eb↵c", /w{200}…/]) await shows(page.locator(".grid tbody"), value);
  await page.setViewportSize({ width: 375, height: 700 });
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(375);

  await button(page, "Menu").click();
  await link(page, "..").click();
  await link(page, "Preview").click();
  await shows(page.locator(".result"), /__proto__ .*0 rows/);
});

test("the SQL box runs a query, points at a mistake, stops, and applies only the plan that it shows", async () => {
  const page = await open("sales", "sql");
  const box = page.getByRole("textbox", { name: "SQL" });
  const run = (sql: string) => box.fill(sql).then(() => box.press("Control+Enter"));
  await run("SELECT count(*) FROM range(1000000000000000) WHERE range % 7 = 8");
  await button(page, "Stop").click();
  await run("SELECT sum(amount) AS total FROM orders");
  await shows(page.locator(".result"), /total .* 60 1 row/);
  await run("SELECT amout FROM orders");
  await shows(page.getByRole("alert"), /no column amout.*\^{5} Did you mean amount/);

  await run("ALTER TABLE orders RENAME COLUMN amount TO cost");
  await shows(section(page, "Plan"), /version 3 → 4.*breaks queries that name amount/);
  await box.fill("ALTER TABLE orders RENAME COLUMN amount TO total");
  await button(page, "Apply").waitFor({ state: "detached" });
  await box.press("Control+Enter");
  await shows(section(page, "Plan"), "total");
  expect((await api.admin.table("orders")).columns[1].name).toBe("amount");
  await button(page, "Apply").click();
  await shows(section(page, "Applied"), "Committed.");
  expect((await api.admin.table("orders")).columns[1].name).toBe("total");

  expect(await page.locator(".sidebar nav").innerText()).not.toMatch(/Mirrors|_lake|public/);
  await button(page, "Sign out").click();
  await page.getByLabel("Client ID and secret").check();
  expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  await page.getByLabel("Client ID", { exact: true }).fill("bi");
  await page.getByLabel("Secret", { exact: true }).fill("s3cret");
  await page.keyboard.press("Enter");
  await shows(page.locator(".page-head"), /^app \w+$/);
});

test("an empty lake says what to do, follows the theme, and says when its server is gone", async () => {
  const lake = new TestLake();
  onTestFinished(() => lake.dispose());
  await lake.start("serve");
  const page = await open(undefined, "tables/no/such", lake.uri);
  await shows(page.locator("main"), "There is no such table");
  await link(page, "Go to the start").click();
  await shows(page.locator("main"), /no tables yet.*No mirror is configured/);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await background()).not.toBe(light);
  await button(page, "Switch between light and dark").click();
  await page.reload();
  await shows(page.locator("main"), "no tables yet");
  expect(await background()).toBe(light);

  await lake.stop();
  await shows(page.getByRole("alert"), "Lake does not answer");
});

test("a query mirror's page shows how its columns changed", async () => {
  const { lake } = consoleLake();
  onTestFinished(() => lake.dispose());
  for (const columns of ["id", "id, amount"]) {
    const query = `SELECT ${columns} FROM sales.orders`;
    lake.config.mirrors = { totals: { source: source.url, query, to: "public.totals" } };
    await lake.call("sync");
  }
  await lake.start();
  const page = await open("reader", "mirrors/totals", lake.uri);
  await shows(section(page, "Schema changes"), "public.totals add column amount long");
});
