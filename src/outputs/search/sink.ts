import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { LakeError, type Log } from "../../base/index.js";
import { displayName } from "../../catalog/index.js";
import { currentSnapshot, sameJson } from "../../format/index.js";
import type { SearchConfig } from "../config.js";
import { replacesAllRows, sendingOf } from "../history.js";
import { type Layout, layoutOf } from "../layout.js";
import type { PageSource } from "../page-source.js";
import type { Sink, SinkTurn } from "../sink.js";
import type { Cursor, IndexCheckpoint } from "../state.js";
import { Cluster, type IndexDescription } from "./cluster.js";
import { columnNames, keepsDocuments, mappingOf, publicName } from "./mapping.js";

const BULK_ROWS = 2000;
const KINDS = ["deleted", "updated", "inserted"] as const;

const NOT_AS_LEFT = "its index is gone, was restored, or has another writer";

/** "unknown" while one of its shards is away. With `mayBeAhead`, writes since the checkpoint can be Lake's own. */
function compare(
  left: IndexCheckpoint | undefined,
  now: IndexCheckpoint | undefined,
  mayBeAhead: boolean,
): "same" | "changed" | "unknown" {
  if (!left || now?.uuid !== left.uuid) return "changed";
  const steps = left.seqNos.map((seqNo, shard) => (now.seqNos[shard] ?? Number.NaN) - seqNo);
  if (steps.some((step) => step < 0 || (step > 0 && !mayBeAhead))) return "changed";
  return steps.some(Number.isNaN) ? "unknown" : "same";
}

function shardAway(index: string): LakeError {
  return new LakeError("unavailable", `A shard of the index ${index} is not available.`, {
    fix: "Check the cluster's health. If the shard is lost, delete the index, and Lake builds it anew.",
  });
}

/** A write may have reached the index, and its answer not the cursor. */
function mayBeAhead({ sending, parked }: Cursor): boolean {
  return sending !== undefined || Boolean(parked?.length);
}

/** Keeps one index equal to each table. Whenever changes cannot get it there, it fills a new index and swaps that in. */
export class SearchSink implements Sink {
  private readonly cluster: Cluster;

  constructor(
    private readonly config: SearchConfig,
    private readonly terms: { pages: PageSource; log: Log; signal: AbortSignal },
  ) {
    this.cluster = new Cluster(config, terms.signal);
  }

  followsMoves({ layout }: Cursor): boolean {
    return layout?.key.length === 0;
  }

  async take(turn: SinkTurn): Promise<Cursor> {
    const { table, cursor, step } = turn;
    if (!cursor.layout || !cursor.index) return this.rebuild(turn, cursor.checkpoint ? NOT_AS_LEFT : "it has no index");
    if (step.kind === "gap") return this.rebuild(turn, "changes expired or were purged before they were indexed");
    if (step.kind === "describe") return this.describe(turn, step.layout);
    if (step.kind === "page" || step.kind === "resend") return this.write(turn);
    if (replacesAllRows(step.snapshot)) return this.rebuild(turn, "it was copied or truncated");
    if (!(await this.check(cursor.index, cursor.checkpoint, mayBeAhead(cursor))))
      return this.rebuild(turn, NOT_AS_LEFT);
    return { ...cursor, sending: sendingOf(table.metadata, step.snapshot, cursor.version) };
  }

  drop(uuid: string): Promise<void> {
    return this.cluster.deleteIndexes(this.family(uuid));
  }

  async audit(cursors: ReadonlyMap<string, Cursor>): Promise<Map<string, Cursor>> {
    const pattern = `${this.config.indexPrefix}*`;
    const [indexes, checkpoints] = [await this.cluster.describe(pattern), await this.cluster.checkpoints(pattern)];
    const isLost = (uuid: string, cursor: Cursor): boolean => {
      const { index, layout, sending, checkpoint } = cursor;
      if (!index || !layout) return false;
      if (!index.startsWith(this.family(uuid).slice(0, -1))) return true;
      if (sending?.whole && sending.sentRows === 0) return false;
      if (!this.isDescribed(indexes, index, layout, !sending?.whole)) return true;
      // An index that is there but has no figures has lost all its shards for now.
      const now = checkpoints.get(index) ?? (checkpoint && { ...checkpoint, seqNos: [] });
      return compare(checkpoint, now, mayBeAhead(cursor)) === "changed";
    };
    return new Map(
      [...cursors]
        .filter(([uuid, cursor]) => isLost(uuid, cursor))
        .map(([uuid, cursor]) => [uuid, { ...cursor, layout: undefined, index: undefined }]),
    );
  }

  close(): Promise<void> {
    return this.cluster.close();
  }

  /** The pattern of all indexes that hold the table, or did. */
  private family(uuid: string): string {
    return `${this.config.indexPrefix}${uuid}-*`;
  }

  /** Goes straight to the table as it is now, whatever was waiting. */
  private rebuild({ table, cursor }: SinkTurn, reason: string): Cursor {
    const name = displayName(table.name);
    this.terms.log.info({ table: name }, `Indexing all of ${name}, because ${reason}.`);
    const lastVersion = cursor.sending?.version ?? cursor.version;
    return {
      ...cursor,
      parked: undefined,
      checkpoint: undefined,
      layout: layoutOf(table, undefined, cursor.layout),
      index: this.family(table.uuid).replace(/\*$/, randomBytes(4).toString("hex")),
      sending: sendingOf(table.metadata, currentSnapshot(table.metadata), lastVersion, "start"),
    };
  }

  private async describe(turn: SinkTurn, layout: Layout): Promise<Cursor> {
    const { table, cursor } = turn;
    const [index, before] = [cursor.index!, cursor.layout!];
    if (!keepsDocuments(before, layout)) return this.rebuild(turn, "its key changed, or a column went or changed type");
    if (!(await this.check(index, cursor.checkpoint, mayBeAhead(cursor)))) return this.rebuild(turn, NOT_AS_LEFT);
    await this.cluster.putMapping(index, mappingOf(layout, index));
    if (!sameJson(before.name, layout.name)) {
      const nameOf = ({ name }: Layout): string => publicName(this.config.indexPrefix, name);
      await this.cluster.publish(index, nameOf(layout), nameOf(before), this.family(table.uuid));
    }
    return { ...cursor, layout };
  }

  private async write(turn: SinkTurn): Promise<Cursor> {
    const { table, cursor } = turn;
    const [index, layout] = [cursor.index!, cursor.layout!];
    const { version, whole, sentRows } = cursor.sending ?? { version: cursor.version };
    const isFirst = whole && sentRows === 0;
    if (isFirst) await this.cluster.createIndex(index, mappingOf(layout, index));
    // Afterwards, this very write could hide that the index had gone back.
    const before = isFirst ? await this.checkpointOf(index) : await this.check(index, cursor.checkpoint, true);
    if (!before) return this.rebuild(turn, NOT_AS_LEFT);
    let isOurs = true;
    const form = { encoding: { kind: "bulk", version }, kinds: KINDS, maxRows: BULK_ROWS } as const;
    const next = await this.terms.pages.deliver(turn, form, async ({ text }) => {
      if (text) isOurs = await this.cluster.bulk(index, text);
    });
    const checkpoint = isOurs && (await this.check(index, before, true));
    if (!checkpoint) return this.rebuild(turn, NOT_AS_LEFT);
    if (whole && !next.sending)
      await this.cluster.publish(
        index,
        publicName(this.config.indexPrefix, layout.name),
        undefined,
        this.family(table.uuid),
      );
    return { ...next, checkpoint };
  }

  /** The index's checkpoint now, unless it is not as Lake left it. */
  private async check(
    index: string,
    left: IndexCheckpoint | undefined,
    mayBeAhead: boolean,
  ): Promise<IndexCheckpoint | undefined> {
    const now = await this.checkpointOf(index);
    const verdict = compare(left, now, mayBeAhead);
    if (verdict === "unknown") throw shardAway(index);
    return verdict === "same" ? now : undefined;
  }

  /** Undefined if the index is gone. */
  private async checkpointOf(index: string): Promise<IndexCheckpoint | undefined> {
    const now = (await this.cluster.checkpoints(index)).get(index);
    const isAway = now
      ? !Array.from(now.seqNos).every(Number.isInteger)
      : index in (await this.cluster.describe(index));
    if (isAway) throw shardAway(index);
    return now;
  }

  /** A restore can also bring back an older mapping, or an older index under the table's name. */
  private isDescribed(
    indexes: Readonly<Record<string, IndexDescription>>,
    index: string,
    layout: Layout,
    isPublished: boolean,
  ): boolean {
    const mark = indexes[index]?.mappings?._meta?.lake;
    const alias = publicName(this.config.indexPrefix, layout.name);
    const holders = Object.keys(indexes).filter((each) => indexes[each]?.aliases?.[alias]);
    return isDeepStrictEqual(mark?.columns, columnNames(layout)) && (!isPublished || sameJson(holders, [index]));
  }
}
