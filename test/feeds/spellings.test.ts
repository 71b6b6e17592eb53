import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { explain } from "../../src/base/index.js";
import type { LoadOptions } from "../../src/feeds/index.js";
import { FeedLake } from "./feed-lake.js";

const CLEAN = "id,name,zip,amount,born\n1,Zoë €,01234,1234.5,1990-03-14\n2,Bo,90210,-7.25,2001-11-02\n";
const JSON_LINES =
  '{"id":1,"name":"Zoë €","zip":"01234","amount":1234.5,"born":"1990-03-14"}\n{"id":2,"name":"Bo","zip":"90210","amount":-7.25,"born":"2001-11-02"}\n';
const SEMICOLONS = CLEAN.replaceAll(",", ";").replaceAll(".", ",");
const dates = (first: string, second: string) => CLEAN.replace("1990-03-14", first).replace("2001-11-02", second);
const utf16 = (text: string) => Buffer.from(text, "utf16le");

test.each<[string, string | Uint8Array, LoadOptions?]>([
  ["nothing odd", CLEAN],
  ["a byte order mark and CRLF", `\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
  ["CR alone, and no last line break", CLEAN.replaceAll("\n", "\r").trim()],
  ["UTF-16 and tabs", utf16(`\ufeff${CLEAN.replaceAll(",", "\t")}`)],
  ["big-endian UTF-16 without a mark", utf16(CLEAN).swap16(), { encoding: "utf-16be" }],
  [
    "Windows-1252, also in its title",
    Buffer.from(`Überblick\n${CLEAN.replace("€", "\x80")}`, "latin1"),
    { encoding: "windows-1252" },
  ],
  ["gzip", gzipSync(CLEAN)],
  ["semicolons and decimal commas", SEMICOLONS],
  ["points between thousands", SEMICOLONS.replace("1234,5", "1.234,50")],
  ["spaces between thousands", SEMICOLONS.replace("1234,5", "1\u00a0234,5")],
  ["commas between thousands", CLEAN.replace("1234.5", '"1,234.50"')],
  ["an accountant's minus", CLEAN.replace("-7.25", "(7.25)")],
  ["an exponent", CLEAN.replace("1234.5", "1.2345E+03")],
  ["a title and empty rows", `Sales, by region\n\n${CLEAN.replaceAll("\n", "\n,,,,\n  \n")}`],
  ["a padded title and group names", `Sales,,,,\n,,,,\nWho,,,What,\n${CLEAN}`],
  ["comments above", `# Exported: 2025-01-01, noon\n# By: cron\n${CLEAN}`],
  ["Excel's line for the separator", `sep=|\n${CLEAN.replaceAll(",", "|")}`],
  ["quotes around everything", CLEAN.replace(/[^,\n]+/g, '"$&"')],
  ["spaces around values, and a last separator", CLEAN.replaceAll(",", " , ").replaceAll("\n", ",\n")],
  ["a code fence", `\`\`\`csv\n${CLEAN}\`\`\`\n`],
  ["the day first", dates("14/03/1990", "02/11/2001")],
  ["the month first", dates("3/14/1990", "11/2/2001")],
  ["dates with points", dates("14.03.1990", "2.11.2001")],
  ["months by name", dates("14 Mar 1990", '"November 2, 2001"')],
  ["no header", CLEAN.replace(/.*\n/, ""), { columns: ["id", "name", "zip", "amount", "born"] }],
  ["a stray quote above a named header", `"Draft\n${CLEAN}`, { headerLine: 2 }],
  ["totals that are left out", `${CLEAN}Total,,,1227.25,\n\n`, { skipLast: 1 }],
  ["units that are left out", CLEAN.replace("\n", "\n,,,EUR,\n"), { skipFirst: 1 }],
  ["JSON Lines", JSON_LINES],
  [
    "JSON with escapes, spaces and blank lines",
    JSON_LINES.replace("ë", "\\u00eb").replaceAll(":", " : ").replaceAll("\n", "\r\n\r\n"),
  ],
  ["gzipped JSON in UTF-16", gzipSync(utf16(`\ufeff${JSON_LINES}`))],
])("a file with %s gives the clean table", async (_, content, options) => {
  const feed = await FeedLake.open();
  await feed.load("export", content, options);
  expect(await feed.columns()).toBe("id long, name string, zip string, amount double, born date");
  expect(await feed.rows()).toEqual(["1|Zoë €|01234|1234.5|1990-03-14", "2|Bo|90210|-7.25|2001-11-02"]);
});

test.each<[string[], string, string[]?]>([
  [["9223372036854775807", "-9223372036854775808", "0"], "long"],
  [["9223372036854775808"], "string"],
  [["9007199254740993", "0.5"], "string"],
  [["0.30000000000000004", "1e+21", "NaN", "-Infinity"], "double"],
  [["0.1234567890123456789012"], "string"],
  [["1e999"], "string"],
  [["007"], "string"],
  [["+4915112345678"], "string"],
  [["192.168.100.200"], "string"],
  [["555 123 456"], "string"],
  [["5", "NA", "\\N"], "long", ["5", "NULL", "NULL"]],
  [["NA", "DE"], "string"],
  [["TRUE", "false"], "boolean", ["true", "false"]],
  [["2024-02-29", "0001-01-01"], "date"],
  [["2023-02-29"], "string"],
  [["2024-01-02", "9999-12-31T23:59:59.999999"], "timestamp", ["2024-01-02 00:00:00", "9999-12-31 23:59:59.999999"]],
  [["1/13/2024 12:05 AM", "1/2/2024 3:04:05 pm"], "timestamp", ["2024-01-13 00:05:00", "2024-01-02 15:04:05"]],
  [
    ["2024-01-02T03:04:05.5+05:30", "1969-12-31 23:00:00-0100"],
    "timestamptz",
    ["2024-01-01 21:34:05.5+00", "1970-01-01 00:00:00+00"],
  ],
  [["2024-01-02T03:04:05Z", "2024-01-02T03:04:05"], "string"],
  [["2024-01-02T03:04:05.123456789"], "string"],
])("the values %j make a column of type %s", async (values, type, expected = values) => {
  const feed = await FeedLake.open();
  await feed.load("a.csv", `v\n${values.join("\n")}\n`);
  expect(await feed.columns()).toBe(`v ${type}`);
  expect(await feed.rows()).toEqual(expected.toSorted());
});

test("an unclear number or date is refused until a flag or another column settles it", async () => {
  const feed = await FeedLake.open();
  const unclear = "n;day\n1.234;01/02/2024\n";
  expect(await feed.load("a.csv", unclear).catch(explain)).toMatch(
    /a\.csv: line 2 has "1\.234" in the column n.*--decimal/s,
  );
  expect(await feed.load("a.csv", unclear, { decimal: "comma" }).catch(explain)).toMatch(
    /line 2 has "01\/02\/2024".*--dates/s,
  );
  await feed.load("a.csv", unclear, { decimal: "comma", dates: "mdy" });
  await feed.load("b.csv", "n;day;price;due\n2.000;03/04/2024;0,5;31/12/2024\n");
  expect(await feed.rows("t", ["n", "day"])).toEqual(["1234|2024-01-02", "2000|2024-04-03"]);
});

test("a spreadsheet's counts of days are refused for a column of dates", async () => {
  const feed = await FeedLake.open();
  await feed.load("a.csv", "day\n2024-01-15\n");
  await expect(feed.load("b.csv", "day\n45306\n")).rejects.toThrow(/b\.csv: line 2 has "45306".*count of days/);
});

test("JSON keeps large integers, empty strings and nested values", async () => {
  const feed = await FeedLake.open();
  await feed.load(
    "a.jsonl",
    '{"id": 9007199254740993, "code": "12", "o": {"a": [1e400, "\\u00e9 }"]}}\n{"__proto__": "", "ID": 2}\n',
  );
  expect(await feed.columns()).toBe("id long, code string, o string, __proto__ string");
  expect(await feed.rows()).toEqual(["2|NULL|NULL|", '9007199254740993|12|{"a":[1e400,"é }"]}|NULL']);
});

test("a stray word makes its column text, with a warning that names its line and --null", async () => {
  const feed = await FeedLake.open();
  const { warnings } = await feed.load("a.csv", "a,b\n1.50,1\n2,?\n#DIV/0!,3\n", { null: ["?"] });
  expect(await feed.rows()).toEqual(["#DIV/0!|3", "1.50|1", "2|NULL"]);
  expect(warnings).toEqual([expect.stringMatching(/column a is text, because line 4 has "#DIV\/0!".*--null/)]);
});

test("flags keep spaces, quotes and digits as they are", async () => {
  const feed = await FeedLake.open();
  await feed.load("a.tsv", 'a\tb\n"Hi" he said \t12\n', { quotes: false, keepSpaces: true, text: ["B"] });
  expect([await feed.columns(), await feed.rows()]).toEqual(["a string, b string", ['"Hi" he said |12']]);
});

test.each<[string, string | Uint8Array, RegExp]>([
  ["a.csv", 'a,b\n1,"x\ny"\n2,"never closed\n3,z\n', /a\.csv: line 4 opens a quote/],
  ["a.csv", 'a,b\n1,"x"y\n', /line 2 has a quoted value that goes on.*--no-quotes/s],
  ["a.csv", "a,b\n1,2\n3,4,5\n", /line 3 has 3 fields, but the header has 2/],
  ["a.csv", "a,b\nx,y,z,w\nx,y,z,w\n", /line 2 has 4 fields/],
  ["a.csv", "a,b,c\n1,2,3\n4,5", /line 3 has 2 fields.*cut short/s],
  ["a.csv", "a,b\n1,2\nTotal,2\n", /line 3 .*totals.*--skip-last 1/s],
  ["a.csv", "id,mass\n,kg\n1,2\n", /line 2 .*units.*--skip-first 1/s],
  ["a.csv", "1,Ann\n2,Bo\n", /line 1 .*--columns/s],
  ["a.csv", "a,A\n1,2\n", /two columns named A/],
  ["a.csv", "a,_loaded_at\n1,2\n", /Lake's own.*--rename/s],
  ["a.csv", `${Array.from({ length: 2001 }, (_, at) => `c${at}`)}\n`, /more than 2000 columns/],
  ["a.csv", "", /a\.csv is empty/],
  ["a.csv", Buffer.concat([Buffer.from("a\né\n"), Buffer.of(0xe9, 10)]), /line 3 is not UTF-8.*--encoding/s],
  ["a.csv", Buffer.from("a\nZo\xeb\n", "latin1"), /line 2 is not UTF-8.*--encoding/s],
  ["a.jsonl", utf16(JSON_LINES), /line 1 is not text.*--encoding utf-16le/s],
  ["a.csv", utf16("\ufeffa\n1\n\ud800x\n"), /a\.csv is not UTF-16LE/],
  ["a.csv", Buffer.of(1, 2, 3, 0, 0, 9, 10), /line 1 is not text/],
  ["a.xlsx", "PK\x03\x04rest", /Excel workbook/],
  ["a.csv.gz", gzipSync(CLEAN).subarray(0, -9), /a\.csv\.gz is a gzip file that is damaged/],
  ["a.parquet", "PAR1\x15 cut short", /a\.parquet.*cut short/],
  ["a.jsonl", '{"a":1}\n{"a":', /a\.jsonl: line 2 ends before its object does/],
  ["a.jsonl", '{"a":1}\n\n{"a":tru}\n', /line 3 is not JSON/],
  ["a.jsonl", '{"a":1} {"a":2}\n', /line 1 is not JSON/],
  ["a.jsonl", '{"a":[1,}]}\n', /line 1 has a value that is not JSON/],
  ["a.jsonl", '{"a":1,"A":2}\n', /line 1 has the key "a" twice/],
  ["a.jsonl", '{"a":"\\ud800"}\n', /line 1 has an escape for half/],
  ["a.jsonl", `{"a":${"[".repeat(100_000)}\n`, /nested more than 200 deep/],
  ["a.json", '[\n  {"a":1}\n]\n', /line 1 starts a JSON array.*jq/s],
])("a broken %s (case %#) is refused with its cause, and leaves nothing", async (name, content, message) => {
  const feed = await FeedLake.open();
  expect(await feed.load(name, content).catch(explain)).toMatch(message);
  expect([await feed.table(), feed.parquetFiles()]).toEqual([undefined, []]);
});
