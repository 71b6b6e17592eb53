import { invariant, LakeError } from "../../../base/index.js";
import { sameJson, type Type } from "../../../format/index.js";
import type { DataFile } from "../../../writer/index.js";
import { foldName } from "../../tables/types.js";
import type { Destination, FeedFile, FileColumn } from "../feed-file.js";
import type { InputFile } from "../input.js";
import type { LoadContext, ReadOptions } from "../options.js";
import { blockRows } from "./block-rows.js";
import type { Block } from "./blocks.js";
import { type Cells, Flaw, NO_VALUE } from "./cells.js";
import type { ColumnPlan } from "./decode.js";
import { chooseReadings, textNote } from "./inference.js";
import { type Opening, readOpening } from "./opening.js";
import { emptyProfile, mergeProfile, type Profile } from "./profile.js";
import { TEXT } from "./readings.js";
import type { BlockResult, TextTasks } from "./tasks.js";
import { startThreads, type Threads } from "./threads.js";

/** One in the works and two waiting keep a thread busy while another writes a row group. */
const BLOCKS_A_THREAD = 3;
const USUAL_GZIP_RATIO = 5;

type TypeInTable = (name: string) => Type | undefined;

function rowKey({ bytes, columns }: Cells, row: number): string {
  const values = columns.flatMap(({ name, spans }) =>
    spans[2 * row] === NO_VALUE ? [] : [foldName(name), bytes.toString("utf8", spans[2 * row], spans[2 * row + 1])],
  );
  return JSON.stringify(values);
}

function located(input: InputFile, error: unknown): unknown {
  if (!(error instanceof Flaw)) return error;
  return new LakeError("invalid", `${input.name}: line ${error.line} ${error.message}.`, { fix: error.fix });
}

/**
 * CSV or JSON Lines. Types are guessed from the first block, and the rest is read as that. If a later value proves the
 * guess wrong, the whole file is profiled before the next attempt.
 */
export class TextFile implements FeedFile {
  private profile: Profile = new Map();
  private typesInTable = new Map<string, Type | undefined>();
  private extent: "nothing" | "first block" | "whole file" = "nothing";
  private wasSurprised = false;
  private sample: string[] | undefined;
  private plan: ColumnPlan[] = [];

  private constructor(
    private readonly input: InputFile,
    private readonly options: ReadOptions,
    private readonly opening: Opening,
    private readonly threads: Threads,
  ) {}

  static async open(input: InputFile, options: ReadOptions, context: LoadContext): Promise<TextFile> {
    const opening = await readOpening(input, options).catch((error: unknown) => Promise.reject(located(input, error)));
    return new TextFile(
      input,
      options,
      opening,
      startThreads(context, input.storedBytes * (input.isGzipped ? USUAL_GZIP_RATIO : 1)),
    );
  }

  async firstRows(rowCount: number): Promise<readonly string[]> {
    if (this.sample) return this.sample;
    const { linesBefore, blocks } = await this.opening.rows(0);
    this.sample = [];
    try {
      for (const cells of blockRows((await blocks.next()).value, this.opening.syntax))
        for (let row = 0; row < cells.rowCount; row++)
          if (this.sample.push(rowKey(cells, row)) === rowCount) return this.sample;
      return this.sample;
    } catch (error) {
      throw located(
        this.input,
        error instanceof Flaw ? new Flaw(linesBefore + error.line, error.message, error.fix) : error,
      );
    } finally {
      await blocks.return(undefined);
    }
  }

  async columns(typeInTable: TypeInTable): Promise<FileColumn[]> {
    const asText = new Set(this.options.text?.map(foldName));
    const typeOf: TypeInTable = (name) => (asText.has(foldName(name)) ? "string" : typeInTable(name));
    try {
      this.plan = await this.makePlan(typeOf, this.wasSurprised).catch((error: unknown) => {
        // A later row may settle what the first ones leave open.
        if (error instanceof Flaw && this.extent === "first block") return this.makePlan(typeOf, true);
        throw error;
      });
    } catch (error) {
      throw located(this.input, error);
    }
    if (this.plan.length === 0)
      throw new LakeError("invalid", `${this.input.name} has no columns: its objects are all empty.`);
    return this.plan.map(({ name, reading }) => ({ name, type: reading?.type }));
  }

  async write(destination: Destination): Promise<DataFile[] | undefined> {
    const { lanes } = this.threads;
    const { syntax } = this.opening;
    let files: DataFile[] | undefined;
    // Where a conflict has made the table's column text, values keep their spelling.
    const plan = this.plan.map(({ name, reading }, at) => ({
      name,
      reading: reading && destination.targets[at]!.type === "string" ? TEXT : reading,
    }));
    await Promise.all(lanes.map((lane) => lane.begin({ plan, destination })));
    try {
      if (await this.eachBlock(true, destination.skippedBytes, (lane, block) => lane.write({ block, syntax })))
        files = (await Promise.all(lanes.map((lane) => lane.end({ keep: true })))).flat();
      else invariant(this.extent !== "whole file", "a file fits the profile of all its rows");
      this.wasSurprised ||= !files;
      return files;
    } catch (error) {
      throw located(this.input, error);
    } finally {
      if (!files) await Promise.allSettled(lanes.map((lane) => lane.end({ keep: false })));
    }
  }

  notes(): string[] {
    const texts = this.plan.filter(({ reading }) => reading?.type === "string").map(({ name }) => foldName(name));
    return [
      this.opening.note,
      ...texts.map((key) => textNote(this.profile.get(key)!, this.typesInTable.get(key))),
    ].flatMap((note) => (note ? `${this.input.name}: ${note}` : []));
  }

  close(): Promise<void> {
    return this.threads.close();
  }

  private async makePlan(typeOf: TypeInTable, isWhole: boolean): Promise<ColumnPlan[]> {
    const { csv } = this.opening.syntax;
    // The keys of JSON show only in a profile, which then has to be made again if the table knows any of them.
    for (let isStale = this.extent === "nothing" || (isWhole && this.extent !== "whole file"); ; isStale = false) {
      const names = csv?.names ?? [...this.profile.values()].map(({ name }) => name);
      const known = names.flatMap((name) => (typeOf(name) ? [[foldName(name), typeOf(name)] as const] : []));
      if (!isStale && sameJson(known, [...this.typesInTable])) break;
      this.typesInTable = new Map(known);
      await this.makeProfile(isWhole || this.extent === "whole file");
    }
    const columns = csv?.names.map((name) => ({
      ...(this.profile.get(foldName(name)) ?? emptyProfile(name, undefined)),
      name,
    })) ?? [...this.profile.values()];
    const readings = chooseReadings(columns, this.options, csv?.dialect.delimiter === ";".charCodeAt(0));
    return columns.map(({ name }, at) => ({ name, reading: readings[at] }));
  }

  private async makeProfile(isWhole: boolean): Promise<void> {
    const { typesInTable, opening } = this;
    this.profile = new Map();
    this.extent = isWhole ? "whole file" : "first block";
    await this.eachBlock(isWhole, 0, (lane, block) => {
      if (block.place === "last") this.extent = "whole file";
      return lane.profile({ block, syntax: opening.syntax, typesInTable });
    });
  }

  /**
   * Takes the results in the file's order, so that lines add up and the first flaw is the one named. False at a
   * surprise.
   */
  private async eachBlock(
    isWhole: boolean,
    skippedBytes: number,
    read: (lane: TextTasks, block: Block) => Promise<BlockResult>,
  ): Promise<boolean> {
    const { lanes } = this.threads;
    const pending: Promise<BlockResult>[] = [];
    const rows = await this.opening.rows(skippedBytes);
    let { linesBefore } = rows;
    const settle = async (left: number): Promise<boolean> => {
      while (pending.length > left) {
        const result = await pending.shift()!;
        if (result.kind === "surprise") return false;
        if (result.kind === "flaw") throw new Flaw(linesBefore + result.line, result.message, result.fix);
        if (result.profile) mergeProfile(this.profile, result.profile, linesBefore);
        linesBefore += result.lineCount;
      }
      return true;
    };
    let index = 0;
    for await (const block of rows.blocks) {
      const result = read(lanes[index++ % lanes.length]!, block);
      // Nobody awaits the later blocks once one has failed.
      result.catch(() => undefined);
      pending.push(result);
      if (!isWhole) break;
      if (!(await settle(lanes.length * BLOCKS_A_THREAD - 1))) return false;
    }
    return settle(0);
  }
}
