import fc from "fast-check";
import { describe, expect, test } from "vitest";
import {
  applyTableUpdates,
  asNextFile,
  checkRequirements,
  creationUpdates,
  currentSchema,
  type FormatVersion,
  parseJson,
  parseTableMetadata,
  readTableRequirement,
  readTableUpdate,
  type Snapshot,
  schemaUpdates,
  stringifyTableMetadata,
  type TableMetadata,
  type TableUpdate,
  withFreshIds,
} from "../../src/format/index.js";
import { field, struct } from "../support/catalog.js";

const UUID = "0b7c1f0e-5a3d-4c8e-9d21-6f4e8a2b7c10";
const FIELDS = [field(1, "id", "long", true), field(2, "at", "timestamp")];
const apply = (table: TableMetadata | undefined, ...updates: TableUpdate[]) =>
  applyTableUpdates(table, updates, 1000).metadata;
const created = (formatVersion: FormatVersion = 2) =>
  apply(undefined, ...creationUpdates({ uuid: UUID, location: "s3://b/t/", schema: struct(...FIELDS), formatVersion }));
const snapshot = (id: number, rest: Partial<Snapshot> = {}): TableUpdate => ({
  action: "add-snapshot",
  snapshot: {
    "snapshot-id": BigInt(id),
    "sequence-number": id,
    "timestamp-ms": id,
    "manifest-list": "s3://b/t/m",
    ...rest,
  },
});
const point = (id: number, name = "main", type: "branch" | "tag" = "branch"): TableUpdate => ({
  action: "set-snapshot-ref",
  "ref-name": name,
  type,
  "snapshot-id": BigInt(id),
});
const partitionBy = (sourceId: number, transform: string): TableUpdate[] => [
  { action: "add-spec", spec: { fields: [{ "source-id": sourceId, name: "p", transform }] } },
  { action: "set-default-spec", "spec-id": -1 },
];

describe("metadata from another writer", () => {
  const format3 = `{"format-version":3,"table-uuid":"${UUID}","location":"s3://b/t","last-sequence-number":1,
    "last-updated-ms":5,"last-column-id":1,"next-row-id":10,"vendor":{"exact":1.10,"big":123456789012345678901234567890},
    "current-schema-id":0,"schemas":[{"type":"struct","schema-id":0,"fields":[
      {"id":1,"name":"n","required":false,"type":"long","initial-default":9223372036854775807,"vendor":1}]}],
    "default-spec-id":0,"partition-specs":[{"spec-id":0,"fields":[],"vendor":2}],"last-partition-id":999,
    "default-sort-order-id":0,"sort-orders":[{"order-id":0,"fields":[]}],"properties":{"__proto__":"p"},
    "current-snapshot-id":9007199254740993,"snapshots":[{"snapshot-id":9007199254740993,"sequence-number":1,
      "timestamp-ms":5,"manifest-list":"s3://b/t/m","summary":{"operation":"append"},"first-row-id":0,"added-rows":10,"vendor":3}],
    "refs":{"main":{"type":"branch","snapshot-id":9007199254740993,"max-ref-age-ms":9223372036854775807}},
    "snapshot-log":[{"snapshot-id":9007199254740993,"timestamp-ms":5}],"metadata-log":[]}`;

  test("goes through an update without losing a field or a digit", () => {
    const updated = apply(parseTableMetadata(format3), { action: "set-properties", updates: {} });
    expect(parseJson(stringifyTableMetadata(updated))).toEqual(parseJson(format3));
  });

  test("in the oldest form of format 1 is completed, and written for old readers and new", () => {
    const table = parseTableMetadata(`{"format-version":1,"location":"/t","last-updated-ms":5,"last-column-id":1,
      "schema":{"type":"struct","fields":[{"id":1,"name":"n","required":true,"type":"int","doc":null}]},
      "partition-spec":[{"name":"n","transform":"identity","source-id":1}],"current-snapshot-id":7,
      "snapshots":[{"snapshot-id":7,"timestamp-ms":5,"manifests":["/t/m.avro"]}]}`);
    expect(table).toMatchObject({ refs: { main: { "snapshot-id": 7n } }, "last-partition-id": 1000 });
    const json = stringifyTableMetadata(table);
    expect(JSON.parse(json)).toMatchObject({ schema: currentSchema(table), "partition-spec": [{ "field-id": 1000 }] });
    expect(parseTableMetadata(json)).toEqual(table);
  });

  test.each([
    ['"format-version":3', '"format-version":4', "format-version must be one of 1, 2, 3, not 4"],
    ['"current-schema-id":0', '"current-schema-id":1', "lacks its current schema"],
    ['"required":false', '"required":"no"', "schemas[0].fields[0].required must be true or false"],
    ['"current-snapshot-id":9007199254740993', '"current-snapshot-id":9007199254740992', "lacks agreement"],
  ])("with %s turned into %s is refused", (good, bad, message) => {
    expect(() => parseTableMetadata(format3.replace(good, bad))).toThrow(message);
  });
});

describe("an update", () => {
  test.each<[string, TableUpdate[]]>([
    ["share the field ID 1", schemaUpdates(struct(field(1, "a"), field(1, "b")))],
    ["two fields named s.a", schemaUpdates(struct(field(1, "s", struct(field(2, "a"), field(3, "a")))))],
    ["variant is not supported until v3", schemaUpdates(struct(field(1, "a", "variant")))],
    ["varchar is not an Iceberg type", schemaUpdates(struct(field(1, "a", "varchar")))],
    ["precision from 1 to 38", schemaUpdates(struct(field(1, "a", "decimal(39, 0)")))],
    ["not supported until v3", schemaUpdates(struct({ ...field(1, "a"), "initial-default": 1 }))],
    ["not a value of type int", schemaUpdates(struct({ ...field(1, "a"), "write-default": "x" }))],
    ["at cannot be an identifier field", schemaUpdates({ ...struct(...FIELDS), "identifier-field-ids": [2] })],
    ["day does not apply to id", partitionBy(1, "day")],
    ["field ID 2, which the schema lacks", [...partitionBy(2, "day"), ...schemaUpdates(struct(FIELDS[0]!))]],
    ["No schema has been added", [{ action: "set-current-schema", "schema-id": -1 }]],
    ["is in use", [{ action: "remove-schemas", "schema-ids": [0] }]],
    ["is in use", [{ action: "remove-partition-specs", "spec-ids": [0] }]],
    ["Cannot downgrade", [{ action: "upgrade-format-version", "format-version": 1 }]],
    ["UUID cannot change", [{ action: "assign-uuid", uuid: crypto.randomUUID() }]],
    ["already exists", [snapshot(1), snapshot(1)]],
    ["unknown snapshot", [point(1)]],
    ["main must be a branch", [snapshot(1), point(1, "main", "tag")]],
  ])("is invalid: %s", (message, updates) => {
    expect(() => apply(created(), ...updates)).toThrow(
      expect.objectContaining({ kind: "invalid", message: expect.stringContaining(message) }),
    );
  });

  test("that adds a snapshot behind the table's counters is a conflict, so that its writer retries", () => {
    const rows = (first: number) => ({ "first-row-id": first, "added-rows": 10, "parent-snapshot-id": 0n });
    const table = apply(created(3), snapshot(5, rows(0)));
    expect(table["next-row-id"]).toBe(10);
    for (const late of [snapshot(4, rows(10)), snapshot(6, rows(9))])
      expect(() => apply(table, late)).toThrow(expect.objectContaining({ kind: "conflict" }));
  });

  test("whose proposed schema ID has been taken still gets its own schema, for its snapshot too", () => {
    const taken = apply(created(), {
      action: "add-schema",
      schema: { ...struct(field(1, "other", "long")), "schema-id": 1 },
    });
    const table = apply(
      taken,
      { action: "add-schema", schema: { ...struct(field(1, "mine", "long")), "schema-id": 1 } },
      { action: "set-current-schema", "schema-id": 1 },
      snapshot(1, { "schema-id": 1 }),
    );
    expect(currentSchema(table)).toMatchObject({ "schema-id": 2, fields: [{ name: "mine" }] });
    expect(table.snapshots[0]!["schema-id"]).toBe(2);
  });

  test("reuses an equal schema, and a partition field's earlier ID", () => {
    const table = apply(
      created(),
      ...schemaUpdates(struct(...FIELDS)),
      ...partitionBy(2, "day"),
      ...partitionBy(2, "hour"),
      ...partitionBy(2, "day"),
    );
    expect(table.schemas).toHaveLength(1);
    expect(table).toMatchObject({ "default-spec-id": 1, "last-partition-id": 1001, location: "s3://b/t" });
  });

  test("that drops a sort order's column leaves the table unsorted", () => {
    const fields = [{ "source-id": 2, transform: "identity", direction: "asc", "null-order": "nulls-last" } as const];
    const sorted = apply(
      created(),
      { action: "add-sort-order", "sort-order": { fields } },
      { action: "set-default-sort-order", "sort-order-id": -1 },
    );
    expect(sorted["default-sort-order-id"]).toBe(1);
    expect(apply(sorted, ...schemaUpdates(struct(FIELDS[0]!)))["default-sort-order-id"]).toBe(0);
  });

  test("that removes a snapshot takes its refs, its statistics and the log before it", () => {
    let table = created();
    for (const id of [1, 2, 3]) table = apply(table, snapshot(id), point(id));
    const statistics = { "snapshot-id": 2n, "statistics-path": "s", "file-size-in-bytes": 1 };
    table = apply(table, point(2, "__proto__", "tag"), { action: "set-statistics", statistics });
    expect(Object.keys(table.refs)).toEqual(["main", "__proto__"]);
    table = apply(table, { action: "remove-snapshots", "snapshot-ids": [2n] });
    expect([Object.keys(table.refs), table.statistics]).toEqual([["main"], []]);
    expect(table["snapshot-log"]).toEqual([{ "snapshot-id": 3n, "timestamp-ms": 3 }]);
  });

  test("of the wrong shape is refused with the place of the fault", () => {
    expect(() => readTableUpdate({ action: "toString" }, "updates[0]")).toThrow("updates[0].action must be one of");
    expect(() => readTableUpdate({ action: "remove-snapshots", "snapshot-ids": [2n ** 63n] }, "u")).toThrow(
      "u.snapshot-ids[0] must be a whole number of 64 bits",
    );
  });
});

test("whatever the clocks say, the logs rise, never lie ahead, and stay bounded", () => {
  const time = fc.integer({ min: 1000, max: 1020 });
  fc.assert(
    fc.property(fc.array(fc.tuple(time, time), { minLength: 1, maxLength: 12 }), (commits) => {
      let table = apply(created(), {
        action: "set-properties",
        updates: { "write.metadata.previous-versions-max": "3" },
      });
      commits.forEach(([nowMs, writerMs], index) => {
        const updates = [snapshot(index + 1, { "timestamp-ms": writerMs }), point(index + 1)];
        table = asNextFile(applyTableUpdates(table, updates, nowMs).metadata, `file-${index}`, nowMs);
        const times = table["snapshot-log"].map((entry) => entry["timestamp-ms"]);
        expect(times).toEqual([...new Set(times)].sort((a, b) => a - b));
        expect(Math.max(...times, ...table["metadata-log"].map((entry) => entry["timestamp-ms"]))).toBeLessThanOrEqual(
          nowMs,
        );
        expect([times.length, table["metadata-log"].length]).toEqual([index + 1, Math.min(3, index + 1)]);
      });
    }),
    { seed: 3 },
  );
});

test.each([
  [{ type: "assert-table-uuid", uuid: UUID.toUpperCase() }, { uuid: "other" }],
  [{ type: "assert-ref-snapshot-id", ref: "main", "snapshot-id": 1 }, { "snapshot-id": null }],
  [{ type: "assert-ref-snapshot-id", ref: "constructor" }, { "snapshot-id": 1 }],
  [{ type: "assert-last-assigned-field-id", "last-assigned-field-id": 2 }, { "last-assigned-field-id": 1 }],
  [{ type: "assert-current-schema-id", "current-schema-id": 0 }, { "current-schema-id": 1 }],
  [
    { type: "assert-last-assigned-partition-id", "last-assigned-partition-id": 999 },
    { "last-assigned-partition-id": 0 },
  ],
  [{ type: "assert-default-spec-id", "default-spec-id": 0 }, { "default-spec-id": 1 }],
  [{ type: "assert-default-sort-order-id", "default-sort-order-id": 0 }, { type: "assert-create" }],
])("the requirement %j holds, and fails with %j", (holds, spoiled) => {
  const check = (wire: object) => () =>
    checkRequirements(apply(created(), snapshot(1), point(1)), [readTableRequirement(wire, "r")]);
  expect(check(holds)).not.toThrow();
  expect(check({ ...holds, ...spoiled })).toThrow(expect.objectContaining({ kind: "conflict" }));
});

test("fresh field IDs go to a struct's own fields before their children", () => {
  const list = { type: "list", "element-id": 70, element: "int", "element-required": true } as const;
  const { newIds } = withFreshIds(struct(field(50, "a", list), field(60, "b")), 0);
  expect([...newIds]).toEqual([
    [50, 1],
    [60, 2],
    [70, 3],
  ]);
});
