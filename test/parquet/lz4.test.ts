import { expect, test } from "vitest";
import { inflateHadoopLz4, inflateLz4 } from "../../src/parquet/lz4.js";

/** "ab", a match of 6 bytes from 2 back, and "c". */
const BLOCK = "22616202001063";
const FRAME = `0000000900000007${BLOCK}`;

test.each([
  [FRAME + FRAME, "ababababcababababc"],
  [BLOCK, "ababababc"],
])("the older LZ4 codec reads %s, with or without Hadoop's frames", (hex, text) => {
  expect(Buffer.from(inflateHadoopLz4(Buffer.from(hex, "hex"), text.length)).toString()).toBe(text);
});

test.each(["2261620300", "2261620000", "2f61620200ff00", "f0ff"])("the damaged LZ4 block %s is refused", (hex) => {
  expect(() => inflateLz4(Buffer.from(hex, "hex"), 9)).toThrow();
});
