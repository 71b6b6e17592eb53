import { createInterface } from "node:readline";
import { formatDuration } from "../base/index.js";
import { latestVersion } from "../catalog/index.js";
import type { Lake } from "../lake/index.js";
import { endsStatement, type Format, type Session } from "../planner/index.js";
import { reportFailure } from "./failure.js";
import type { SqlOptions } from "./invocation.js";
import { printOutcomes } from "./print.js";

const HELP = `End a statement with a semicolon. Tab completes names, and Ctrl-C stops a statement.
  \\d                list the tables
  \\d TABLE          list a table's columns
  \\format FORMAT    print rows as table, csv or json
  \\q                leave`;
const KEYWORDS =
  `ALTER BRANCH CALL COLUMN CREATE DELETE DESCRIBE DISTINCT DROP EXPLAIN FROM GROUP HAVING INSERT INTO JOIN
  LIMIT MERGE ORDER RENAME SELECT SHOW SUMMARIZE SYSTEM_TIME TABLE TABLES TBLPROPERTIES UPDATE VALUES VIEW WHERE`.split(
    /\s+/,
  );
/** Quicker statements are not worth a line about their time. */
const NOTABLE_MS = 1000;

/** Keywords, tables, and the columns of the tables that the statement names so far. */
async function completions({ catalog }: Lake, statement: string): Promise<[string[], string]> {
  const word = /[\p{L}\p{N}_]*$/u.exec(statement)![0];
  const tables = await catalog.allTables();
  const written = new Set(statement.split(/[^\p{L}\p{N}_]+/u));
  const named = await Promise.all(
    tables.filter(({ name }) => written.has(name.name)).map(({ uuid }) => catalog.findTableById(uuid)),
  );
  const words = [
    ...KEYWORDS.map((keyword) => (word === word.toLowerCase() ? keyword.toLowerCase() : keyword)),
    ...tables.map(({ name }) => name.name),
    ...named.flatMap((table) => (table ? latestVersion(table.model).columns.map(({ name }) => name) : [])),
  ];
  return [word === "" ? [] : [...new Set(words)].filter((each) => each.startsWith(word)), word];
}

/** Reads statements from a terminal until the person leaves. A statement that fails does not end it. */
export async function prompt(session: Session, lake: Lake, options: SqlOptions): Promise<void> {
  let { format } = options;
  let pending = "";
  let running: AbortController | undefined;
  let isOpen = true;
  const lines = createInterface({
    input: process.stdin,
    output: process.stderr,
    historySize: 1000,
    completer: (line, done) => void completions(lake, pending + line).then((found) => done(null, found), done),
  });
  const name = options.branch === undefined ? "lake" : `lake@${options.branch}`;
  const ask = (): void => {
    lines.setPrompt(pending === "" ? `${name}> ` : `${"…".padStart(name.length)}> `);
    if (isOpen) lines.prompt();
  };
  lines.once("close", () => {
    isOpen = false;
  });
  lines.on("SIGINT", () => {
    if (running) return running.abort(new Error("Stopped."));
    pending = "";
    lines.write(null, { ctrl: true, name: "e" });
    lines.write(null, { ctrl: true, name: "u" });
    ask();
  });
  const execute = async (sql: string): Promise<void> => {
    running = new AbortController();
    const startMs = performance.now();
    await printOutcomes(session.execute(sql, { signal: running.signal }), format).catch((error) =>
      reportFailure(error, options),
    );
    running = undefined;
    const tookMs = performance.now() - startMs;
    console.error(tookMs >= NOTABLE_MS ? `Took ${formatDuration(tookMs)}.\n` : "");
  };

  console.error("Lake SQL. End a statement with a semicolon; \\? helps, \\q leaves.");
  ask();
  for await (const line of lines) {
    const [command = "", argument = ""] = line
      .trim()
      .replace(/;$/, "")
      .split(/\s+(.*)/);
    if (command === "\\q" || (pending === "" && /^(quit|exit)$/i.test(command))) break;
    if (command === "\\d" || command === "\\dt")
      await execute(argument === "" ? "SHOW TABLES" : `DESCRIBE ${argument}`);
    else if (command === "\\format" && ["table", "csv", "json"].includes(argument)) format = argument as Format;
    else if (command.startsWith("\\") || (pending === "" && /^help$/i.test(command))) console.error(HELP);
    else if (pending !== "" || command !== "") pending += `${line}\n`;
    if (endsStatement(pending)) {
      await execute(pending);
      pending = "";
    }
    ask();
  }
  lines.close();
}
