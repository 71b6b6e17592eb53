import { expect, test } from "vitest";
import { NewerFormatError, StateKind, stateRemoval } from "../../src/catalog/index.js";
import { shape } from "../../src/format/index.js";
import { failure, temporaryCatalog } from "../support/catalog.js";

const COUNT = new StateKind(2, shape.object({ count: shape.natural }, { note: shape.text }));

test("a row is stored with its format, and read without it", async () => {
  const { catalog } = await temporaryCatalog();
  const state = [COUNT.change("c/b", { count: 2, note: "x" }), { key: "c/a", value: '{"count":1}' }];
  await catalog.commit({ author: "sql", state });
  expect(JSON.parse((await catalog.readState("c/b"))!)).toEqual({ count: 2, note: "x", format: 2 });
  expect([...(await COUNT.list(catalog, "c/"))]).toEqual([
    ["a", { count: 1 }],
    ["b", { count: 2, note: "x" }],
  ]);
  await catalog.commit({ author: "sql", state: await stateRemoval(catalog, "c/") });
  expect(await COUNT.read(catalog, "c/a")).toBeUndefined();
});

test("a row of a later format is refused as such, whatever it holds", () => {
  expect(() => COUNT.parse({ key: "c/a", value: '{"format":3}' })).toThrow(NewerFormatError);
});

test.each([
  ['{"count":"hush"}', /row c\/a is damaged: \$.count must be a whole number from 0 to \d+\.$/],
  ['{"note":"hush"}', /\$.count is missing/],
  ['"hush"', /\$ must be an object\.$/],
  ["hush", /it is not JSON\.$/],
])("the damaged row %s is named, and not quoted", (value, message) => {
  expect(() => COUNT.parse({ key: "c/a", value })).toThrow(expect.objectContaining(failure("failed", message)));
});
