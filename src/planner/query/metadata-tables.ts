import { ancestry, FILE_CONTENTS, MAIN_BRANCH, partitionValueKey } from "../../format/index.js";
import { liveEntries, readManifests, type TableReader } from "../../reader/index.js";
import type { Table } from "../transaction/directory.js";
import type { Source } from "./scan.js";

interface MetadataTable {
  /** SQL types by column name. */
  readonly columns: Readonly<Record<string, string>>;
  rows(table: Table, source: Source, reader: TableReader): Promise<object[]> | object[];
}

const instant = (timeMs: number): string => new Date(timeMs).toISOString();

const snapshots: MetadataTable = {
  columns: {
    committed_at: "TIMESTAMPTZ",
    snapshot_id: "BIGINT",
    parent_id: "BIGINT",
    operation: "VARCHAR",
    manifest_list: "VARCHAR",
    summary: "MAP(VARCHAR, VARCHAR)",
  },
  rows: ({ metadata }) =>
    metadata.snapshots.map((snapshot) => {
      const { operation, ...summary } = snapshot.summary ?? {};
      return {
        committed_at: instant(snapshot["timestamp-ms"]),
        snapshot_id: snapshot["snapshot-id"],
        parent_id: snapshot["parent-snapshot-id"],
        operation,
        manifest_list: snapshot["manifest-list"],
        summary,
      };
    }),
};

const history: MetadataTable = {
  columns: { made_current_at: "TIMESTAMPTZ", snapshot_id: "BIGINT", is_current_ancestor: "BOOLEAN" },
  rows({ metadata }) {
    const ancestors = new Set(
      ancestry(metadata, metadata["current-snapshot-id"]).map((snapshot) => snapshot["snapshot-id"]),
    );
    return metadata["snapshot-log"].map(({ "snapshot-id": id, "timestamp-ms": timeMs }) => ({
      made_current_at: instant(timeMs),
      snapshot_id: id,
      is_current_ancestor: ancestors.has(id),
    }));
  },
};

const refs: MetadataTable = {
  columns: {
    name: "VARCHAR",
    type: "VARCHAR",
    snapshot_id: "BIGINT",
    max_reference_age_in_ms: "BIGINT",
    min_snapshots_to_keep: "INTEGER",
    max_snapshot_age_in_ms: "BIGINT",
  },
  rows({ stored: { metadata, model } }) {
    const written = Object.entries(metadata.refs).map(([name, ref]) => ({
      name,
      type: ref.type.toUpperCase(),
      snapshot_id: ref["snapshot-id"],
      max_reference_age_in_ms: ref["max-ref-age-ms"],
      min_snapshots_to_keep: ref["min-snapshots-to-keep"],
      max_snapshot_age_in_ms: ref["max-snapshot-age-ms"],
    }));
    const empty = [MAIN_BRANCH, ...model.branches.map(({ name }) => name)].filter(
      (name) => !Object.hasOwn(metadata.refs, name),
    );
    return [...written, ...empty.map((name) => ({ name, type: "BRANCH" }))];
  },
};

const files: MetadataTable = {
  columns: {
    content: "INTEGER",
    file_path: "VARCHAR",
    file_format: "VARCHAR",
    spec_id: "INTEGER",
    partition: "MAP(VARCHAR, VARCHAR)",
    record_count: "BIGINT",
    file_size_in_bytes: "BIGINT",
    sequence_number: "BIGINT",
    referenced_data_file: "VARCHAR",
  },
  rows: async (_, { metadata, snapshot }, reader) =>
    liveEntries(await readManifests(reader, snapshot)).map(({ file, sequenceNumber }) => {
      const spec = metadata["partition-specs"].find((each) => each["spec-id"] === file.specId);
      const values = file.partition.map((value) =>
        value === null || typeof value === "string" ? value : partitionValueKey(value),
      );
      return {
        content: FILE_CONTENTS.indexOf(file.content),
        file_path: file.path,
        file_format: file.format,
        spec_id: file.specId,
        partition: spec && Object.fromEntries(spec.fields.map(({ name }, index) => [name, values[index]])),
        record_count: file.recordCount,
        file_size_in_bytes: file.sizeBytes,
        sequence_number: sequenceNumber,
        referenced_data_file: file.referencedDataFile,
      };
    }),
};

const versions: MetadataTable = {
  columns: { version: "INTEGER", name: "VARCHAR", started_at: "TIMESTAMPTZ", retired: "BOOLEAN", columns: "VARCHAR[]" },
  rows: ({ stored }) =>
    stored.model.versions.map(({ version, timestampMs, retired = false, columns }) => ({
      version,
      name: `${stored.name.name}_v${version}`,
      started_at: instant(timestampMs),
      retired,
      columns: columns.map(({ name }) => name),
    })),
};

/** Read as `orders.snapshots`. Where Spark has the same table, the columns have Spark's names. */
export const METADATA_TABLES: ReadonlyMap<string, MetadataTable> = new Map(
  Object.entries({ snapshots, history, refs, files, versions }),
);
