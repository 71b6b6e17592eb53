import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { COMPATIBILITIES, HOLD_TAG, judgeChanges, keptFields, schemaChanges } from "../../src/catalog/index.js";
import { currentSchema, defaultSpec, type Field, parseTableMetadata, schemaUpdates } from "../../src/format/index.js";
import { columnsOf, failure, field, named, snapshotUpdates, struct, temporaryCatalog } from "../support/catalog.js";

const [ID, AMT, LEGACY] = [field(1, "id", "int", true), field(2, "amt"), field(3, "legacy", "string", true)];
const AMOUNT = { ...AMT, name: "amount" };
const RETYPE = { updates: schemaUpdates(struct(ID, field(9, "amount", "string"))), successors: [{ from: 2, to: 9 }] };

describe("a version", () => {
  test("keeps its names and order, follows the table's types, and outlasts the expiry of schemas", async () => {
    const { create, alter, change, columns, openAnother } = await temporaryCatalog();
    await create("orders", [ID, AMT, LEGACY], "mirror");
    await alter("mirror", "orders", ID, AMOUNT, LEGACY);
    await alter("mirror", "orders", field(4, "legacy"), ID, { ...AMOUNT, type: "long" });
    await change("client", "orders", { updates: [{ action: "remove-schemas", "schema-ids": [0, 1] }] });
    expect(await columns("orders_v1")).toBe("id int!; amt long; legacy string");
    expect(await columns("orders_v3")).toBe("legacy int; id int!; amount long");
    expect(await columns("orders_master")).toBe("id int!; amount long; legacy_v2 string; legacy int");
    await change("mirror", "orders", RETYPE);
    const fresh = await openAnother();
    expect(columnsOf((await fresh.loadTable(named("orders_v1"))).metadata)).toBe("id int!; amt string; legacy string");
    for (const name of ["orders_v5", "orders_v0", "orders_v01", "orders@none"])
      await expect(fresh.loadTable(named(name))).rejects.toMatchObject({ what: "table" });
  });

  test("starts with each of the mirror's schemas, but once for all of another author's commit", async () => {
    const { catalog, create, stored } = await temporaryCatalog();
    const steps = [
      struct(ID, AMOUNT),
      struct(ID, { ...AMOUNT, type: "long" }),
      struct(ID, { ...AMOUNT, type: "long" }, field(3, "c")),
    ];
    for (const [author, versions] of [
      ["mirror", 3],
      ["sql", 2],
    ] as const) {
      await create(author, [ID, AMT]);
      await catalog.commit({
        author,
        tables: steps.map((step) => ({ name: named(author), requirements: [], updates: schemaUpdates(step) })),
      });
      expect((await stored(author)).model.versions).toHaveLength(versions);
    }
  });

  test("covers the members of structs", async () => {
    const { create, alter, columns } = await temporaryCatalog();
    const places = (...members: Field[]) =>
      field(2, "places", { type: "list", "element-id": 3, "element-required": false, element: struct(...members) });
    await create("t", [places(field(4, "zip"), field(5, "fax", "int", true))]);
    await alter("sql", "t", places(field(6, "fax", "string"), field(4, "code", "long")));
    expect(await columns("t_v1")).toBe("places list<struct<zip: long, fax: int>>");
    expect(await columns("t_master")).toBe("places list<struct<fax: string, code: long, fax_v1: int>>");
  });

  test("gives a dropped list another name in the master, where a column has the name of its element", async () => {
    const { create, alter, columns } = await temporaryCatalog();
    await create("t", [field(1, "tags", { type: "list", "element-id": 2, "element-required": false, element: "int" })]);
    await alter("sql", "t", field(3, "tags.element", "string"));
    expect(await columns("t_master")).toBe("tags_v1 list<int>; tags.element string");
  });

  test("is a real, read-only table with a stable UUID, which gives way to a table of its name", async () => {
    const { catalog, create, write, change, columns } = await temporaryCatalog();
    const { uuid } = await create("orders", [ID, AMT]);
    const empty = await catalog.loadTable(named("orders_v1"));
    const head = await write("sql", "orders");
    await change("sql", "orders", {
      updates: snapshotUpdates((await catalog.loadTable(named("orders"))).metadata, "append", "side"),
    });
    const { metadata, metadataLocation } = await catalog.loadTable(named("orders_v1"));
    expect(parseTableMetadata(readFileSync(new URL(metadataLocation), "utf8"))).toEqual(metadata);
    expect(metadataLocation).not.toBe(empty.metadataLocation);
    expect(metadata["table-uuid"]).toBe(empty.metadata["table-uuid"]);
    expect(metadata["table-uuid"]).not.toBe(uuid);
    expect(metadata).toMatchObject({
      "metadata-log": [],
      snapshots: [{ "snapshot-id": head, "schema-id": metadata["current-schema-id"] }],
    });
    expect(metadata.properties).toEqual({ "gc.enabled": "false" });
    for (const attempt of [() => write("client", "orders_v1"), () => catalog.dropTable(named("orders_master"))])
      await expect(attempt()).rejects.toMatchObject(failure("refused", /read-only/));
    await catalog.createTable(named("orders_v1"), { schema: struct(LEGACY) });
    expect(await columns("orders_v1")).toBe("legacy string!");
  });

  test("has history only as far back as its schema reads the files right", async () => {
    const { create, write, change, load } = await temporaryCatalog();
    await create("t", [ID, AMT], "mirror");
    await write("mirror", "t");
    await change("mirror", "t", RETYPE);
    const since = [await write("mirror", "t"), await write("mirror", "t")];
    expect((await load("t_v1"))["snapshot-log"].map((entry) => entry["snapshot-id"])).toEqual(since);
  });

  test("keeps the place of a partition field whose column it lacks", async () => {
    const { create, change, load } = await temporaryCatalog();
    await create("t", [ID]);
    const fields = [2, 1].map((id) => ({ "source-id": id, name: `p${id}`, transform: "identity" }));
    await change("sql", "t", {
      updates: [
        ...schemaUpdates(struct(ID, AMT)),
        { action: "add-spec", spec: { fields } },
        { action: "set-default-spec", "spec-id": -1 },
      ],
    });
    const old = await load("t_v1");
    expect(old["partition-specs"][1]!.fields.map((each) => [each.transform, each["field-id"]])).toEqual([
      ["void", 1002],
      ["identity", 1001],
    ]);
    expect(defaultSpec(old).fields).toEqual([]);
  });

  test("once retired no longer loads, and no longer keeps its columns", async () => {
    const { create, alter, change, stored, load, columns } = await temporaryCatalog();
    await create("t", [ID, LEGACY]);
    await alter("sql", "t", ID);
    const retire = (version: number) => change("sql", "t", { actions: [{ kind: "retire-version", version }] });
    expect(keptFields(await stored("t"))).toEqual([{ ...LEGACY, required: false }]);
    await expect(retire(2)).rejects.toMatchObject(failure("refused", /current one/));
    await expect(retire(3)).rejects.toMatchObject(failure("not-found", /latest is 2/));
    await retire(1);
    await expect(load("t_v1")).rejects.toMatchObject({ what: "table" });
    expect([keptFields(await stored("t")), await columns("t_master")]).toEqual([[], "id int!"]);
  });

  test("leaves no pile of metadata files behind a busy table", async () => {
    const { create, change, write, load } = await temporaryCatalog();
    const { location } = (await create("t", [ID])).metadata;
    await change("sql", "t", {
      updates: [{ action: "set-properties", updates: { "write.metadata.previous-versions-max": "2" } }],
    });
    for (let commit = 0; commit < 25; commit++) await write("sql", "t").then(() => load("t_v1"));
    expect(readdirSync(new URL(`${location}/metadata`)).filter((name) => name.endsWith(".json"))).toHaveLength(3);
    expect(readdirSync(new URL(`${location}/metadata/_projections`))).toHaveLength(7);
  });
});

describe("compatibility", () => {
  test.each([
    ["drop", [ID], ""],
    ["widen", [ID, { ...AMT, type: "long" }], ""],
    ["move", [AMT, ID], ""],
    ["add", [ID, AMT, field(3, "c")], "forward,full"],
    ["set-required", [ID, { ...AMT, required: true }], "forward,full"],
    ["rename", [ID, AMOUNT], "backward,forward,full"],
    ["retype", [ID, { ...AMT, type: "string" }], "backward,forward,full"],
  ])("a change of the kind %s breaks under the modes that it should", (kind, fields, modes) => {
    const changes = schemaChanges(struct(ID, AMT), struct(...fields));
    expect(changes.map((change) => change.kind)).toEqual([kind]);
    expect(
      COMPATIBILITIES.filter((mode) => judgeChanges(changes, mode, { table: "t", version: 1 })[0]!.breaks).join(),
    ).toBe(modes);
  });

  test("a prepared commit says whom it breaks and what protects them, and stores nothing", async () => {
    const { catalog, create, columns } = await temporaryCatalog();
    await create("t", [ID, AMT, LEGACY]);
    const { reports } = await catalog.prepare({
      author: "sql",
      tables: [{ name: named("t"), requirements: [], ...RETYPE }],
    });
    expect(reports[0]!.verdicts.map((verdict) => verdict.warning)).toEqual([
      "Dropping legacy breaks queries that name legacy. They can read public.t_v1 instead.",
      "Renaming amt to amount breaks queries that name amt. They can read public.t_v1 instead.",
      "Changing amount from int to string breaks readers that expect the old type of amount. No version protects them.",
    ]);
    expect([reports[0]!.newVersion, await columns("t")]).toEqual([2, "id int!; amt int; legacy string!"]);
  });

  test("block refuses users, by the mode that the table's properties name", async () => {
    const { create, alter, change } = await temporaryCatalog({ onBreaking: "block" });
    const setMode = (mode: string) =>
      change("client", "t", { updates: [{ action: "set-properties", updates: { "lake.compatibility": mode } }] });
    await create("t", [ID, AMT]);
    for (const author of ["sql", "client"] as const)
      await expect(alter(author, "t", ID, AMOUNT)).rejects.toMatchObject(failure("refused", /backward.*Renaming amt/));
    await expect(setMode("sideways")).rejects.toMatchObject(failure("invalid", /one of backward, forward/));
    await setMode("none");
    await alter("client", "t", ID, AMOUNT);
  });

  test("block holds the plain name, with live rows, until it is adopted", async () => {
    const { create, alter, change, write, load, columns, stored } = await temporaryCatalog({ onBreaking: "block" });
    const { uuid } = await create("t", [ID, AMT], "mirror");
    await change("mirror", "t", {
      updates: [struct(ID, AMT, field(3, "c")), struct(ID, AMOUNT, field(3, "c"))].flatMap(schemaUpdates),
    });
    await alter("mirror", "t", ID, AMOUNT, field(3, "c"), field(4, "d"));
    const head = await write("mirror", "t");
    expect(await load("t")).toMatchObject({ "table-uuid": uuid, "current-snapshot-id": head });
    expect(await columns("t")).toBe("id int!; amt int; c int");
    expect(currentSchema((await stored("t")).metadata).fields[1]!.name).toBe("amount");
    await expect(write("client", "t", "replace")).rejects.toMatchObject(failure("refused", /held at version 2/));
    await expect(change("sql", "t", { actions: [{ kind: "retire-version", version: 2 }] })).rejects.toThrow(/held/);
    await change("sql", "t", { actions: [{ kind: "adopt-version" }] });
    expect(await columns("t")).toBe("id int!; amount int; c int; d int");
  });

  test("block holds the plain name when a column returns with another type", async () => {
    const { create, alter, columns } = await temporaryCatalog({ onBreaking: "block" });
    await create("t", [ID, AMT], "mirror");
    await alter("mirror", "t", ID, field(3, "amt", "string"));
    expect([await columns("t"), await columns("t_v2")]).toEqual(["id int!; amt int", "id int!; amt string"]);
  });

  test("a hold ends by itself when the source undoes its change", async () => {
    const { create, alter, stored } = await temporaryCatalog({ onBreaking: "block" });
    await create("t", [ID, AMT], "mirror");
    await alter("mirror", "t", ID, AMOUNT);
    await alter("mirror", "t", ID, AMT);
    expect((await stored("t")).model.hold).toBeUndefined();
  });

  test("after a breaking type change the rows wait too, kept by a tag", async () => {
    const { create, change, write, load, columns, stored, openAnother } = await temporaryCatalog({
      onBreaking: "block",
    });
    await create("t", [ID, AMT], "mirror");
    const old = await write("mirror", "t");
    await change("mirror", "t", RETYPE);
    const head = await write("mirror", "t");
    const { metadata } = await (await openAnother()).loadTable(named("t"));
    expect([columnsOf(metadata), metadata["current-snapshot-id"]]).toEqual(["id int!; amt int", old]);
    expect((await load("t_v1"))["current-snapshot-id"]).toBe(head);
    await expect(
      change("sql", "t", { updates: [{ action: "remove-snapshot-ref", "ref-name": HOLD_TAG }] }),
    ).rejects.toThrow(/Lake's own/);
    await change("sql", "t", { actions: [{ kind: "adopt-version" }] });
    expect([await columns("t"), Object.keys((await stored("t")).metadata.refs)]).toEqual([
      "id int!; amount string",
      ["main"],
    ]);
  });
});
