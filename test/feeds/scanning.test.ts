import fc from "fast-check";
import { expect, test } from "vitest";
import { ColumnBuilder, valueAt } from "../../src/columns/index.js";
import { type CellReader, Flaw } from "../../src/feeds/files/text/cells.js";
import { lastRowEnd, readCsv } from "../../src/feeds/files/text/csv.js";
import { readJsonLines } from "../../src/feeds/files/text/json-lines.js";
import { type Reading, readerOf } from "../../src/feeds/files/text/readings.js";

const RUNS = { seed: 7, numRuns: 400 };
const DIALECT = { delimiter: 44, quotes: true, keepSpaces: false };
const awkward = fc.string({ unit: fc.constantFrom(...'a1é ,"\r\n'), minLength: 1, maxLength: 6 });
const table = fc.array(fc.tuple(awkward, awkward), { minLength: 1, maxLength: 8 });
const quoted = (text: string) => (/^[ "]|[,\r\n]| $/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

function rowsOf(reader: CellReader): (string | null)[][] {
  const rows = [];
  for (const { bytes, columns, rowCount } of reader)
    for (let at = 0; at < 2 * rowCount; at += 2)
      rows.push(columns.map(({ spans }) => (spans[at]! < 0 ? null : bytes.toString("utf8", spans[at], spans[at + 1]))));
  return rows;
}

function read(reading: Reading, text: string) {
  const out = new ColumnBuilder(reading.type);
  return readerOf(reading)(Buffer.from(text), 0, Buffer.byteLength(text), out) ? valueAt(out.finish(), 0) : undefined;
}

test("any text comes back from CSV as it was written", () => {
  fc.assert(
    fc.property(table, fc.constantFrom("\n", "\r\n", "\r"), (rows, lineBreak) => {
      const text = rows.map((row) => row.map(quoted) + lineBreak).join("");
      expect(rowsOf(readCsv(Buffer.from(text), DIALECT, ["a", "b"]))).toEqual(rows);
    }),
    RUNS,
  );
});

test("a block is cut at the end of its last whole row, wherever its bytes end", () => {
  fc.assert(
    fc.property(table, fc.nat(), fc.constantFrom(1, 600), (rows, place, repeats) => {
      const lines = Array.from({ length: repeats }, () =>
        rows.map((row) => Buffer.from(`${row.map(quoted)}\n`)),
      ).flat();
      const bytes = Buffer.concat(lines);
      const length = bytes.length - (place % Math.min(bytes.length, 100));
      let expected = 0;
      for (const line of lines)
        if (expected + line.length > length) break;
        else expected += line.length;
      expect(lastRowEnd(bytes.subarray(0, length), DIALECT)).toBe(expected);
    }),
    RUNS,
  );
});

test("JSON Lines reads as JSON.parse does", () => {
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit: "grapheme" }), (value) => {
      const expected = value === null || typeof value === "string" ? value : JSON.stringify(value);
      const line = JSON.stringify({ v: value }, null, 1).replaceAll("\n", " ");
      expect(rowsOf(readJsonLines(Buffer.from(`${line}\n`)))).toEqual([[expected]]);
    }),
    RUNS,
  );
});

/** Undefined if it is refused. */
function rowsOrFlaw(reader: CellReader) {
  try {
    return rowsOf(reader);
  } catch (error) {
    if (error instanceof Flaw) return undefined;
    throw error;
  }
}

/** The text with a few characters put in, and one perhaps taken out. */
const damaged = (texts: fc.Arbitrary<string>, characters: string) =>
  fc
    .tuple(texts, fc.nat(), fc.nat(1), fc.string({ unit: fc.constantFrom(...characters), maxLength: 2 }))
    .map(([text, place, cut, added]) => [...text].toSpliced(place % text.length, cut, added).join(""));

test("damaged CSV is read if it still keeps to the grammar, and otherwise refused", () => {
  const field = `(?:"(?:[^"]|"")*"|(?!")[^,\\r\\n]*)`;
  const empty = '(?:"")?';
  const grammar = new RegExp(`^(?:(?:${field},${field}(?:,${empty})*|${empty})[\\r\\n])*$`);
  const texts = table.map((rows) =>
    rows
      .map((row) => row.map(quoted))
      .join("\n")
      .replaceAll(" ", "b"),
  );
  const outcomes = fc.sample(damaged(texts, '",a\n\r'), RUNS).map((text) => {
    const isRead = rowsOrFlaw(readCsv(Buffer.from(`${text}\n`), DIALECT, ["a", "b"])) !== undefined;
    expect([text, isRead]).toEqual([text, grammar.test(`${text}\n`)]);
    return isRead;
  });
  expect(new Set(outcomes)).toEqual(new Set([true, false]));
});

test("a damaged line of JSON is read as JSON.parse reads it, or refused as it refuses it", () => {
  const values = fc.constantFrom(1, "a", null, [1, "]"], { a: { a: "\\" } });
  const texts = values.map((value) => JSON.stringify({ key: value }));
  const outcomes = fc.sample(damaged(texts, '{}[]":\\ a1'), RUNS).map((text) => {
    let expected: unknown;
    try {
      const shown = (value: unknown) => (value === null || typeof value === "string" ? value : JSON.stringify(value));
      expected = [Object.values(JSON.parse(text)).map(shown)];
    } catch {}
    expect([text, rowsOrFlaw(readJsonLines(Buffer.from(`${text}\n`)))]).toEqual([text, expected]);
    return expected !== undefined;
  });
  expect(new Set(outcomes)).toEqual(new Set([true, false]));
});

test("numbers and instants come back exactly", () => {
  const instant = fc.date({ min: new Date("0001-01-01Z"), max: new Date("9999-12-31Z"), noInvalidDate: true });
  const long = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });
  fc.assert(
    fc.property(fc.double(), fc.integer(), long, instant, (double, cents, whole, date) => {
      const exact = double.toExponential().replace(/^(\d)e/, "$1.0e");
      expect(read({ type: "double", style: "point" }, exact)).toBe(Number(exact));
      expect(read({ type: "double", style: "comma" }, (cents / 100).toFixed(2).replace(".", ","))).toBe(cents / 100);
      expect(read({ type: "decimal(12, 2)", style: "point" }, (cents / 100).toFixed(2))).toBe(BigInt(cents));
      for (const value of [whole, whole >> 20n])
        expect(read({ type: "long", style: "plain" }, String(value))).toBe(value);
      expect(read({ type: "timestamptz", style: "plain" }, date.toISOString())).toBe(BigInt(date.getTime()) * 1000n);
    }),
    { ...RUNS, numRuns: 2000 },
  );
});
