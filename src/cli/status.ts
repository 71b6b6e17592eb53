import { alignedLines, count, describeProblem, formatBytes, formatDuration, printable } from "../base/index.js";
import { mirrorsOf, outputStatuses } from "../lake/index.js";
import { type MaintenanceStatus, maintenanceStatus } from "../maintenance/index.js";
import type { MirrorStatus, TableStatus } from "../mirror/index.js";
import type { OutputStatus } from "../outputs/index.js";
import type { GlobalOptions } from "./invocation.js";
import { withLake } from "./with-lake.js";

interface Options extends GlobalOptions {
  readonly json?: boolean;
  readonly check?: boolean;
}

const known = (...parts: (string | false | undefined)[]): string => parts.filter(Boolean).join(", ");

function describeTable({ name, state, reason, copy }: TableStatus): string {
  const progress =
    copy &&
    known(
      `${Math.floor(copy.done * 100)}%`,
      count(copy.rows, "row"),
      `${count(Math.round(copy.rowsPerSecond), "row")} a second`,
      copy.secondsLeft !== undefined && `${formatDuration(copy.secondsLeft * 1000)} left`,
    );
  return `${name}${progress ? `: ${progress}` : ""}${reason ? (state === "stopped" ? `: ${reason}` : ` (${reason})`) : ""}`;
}

function statusLines(status: MirrorStatus): string[] {
  const { lagSeconds, lagBytes, slot, slotBytes, tables } = status;
  const others = tables.filter(({ state }) => state !== "streaming");
  const rows = [
    [
      "lag",
      known(
        lagSeconds !== undefined && formatDuration(lagSeconds * 1000),
        lagBytes !== undefined && formatBytes(lagBytes),
      ),
    ],
    ["slot", known(slot, slotBytes !== undefined && `holding ${formatBytes(slotBytes)} of WAL`)],
    ["tables", status.state === "new" ? "" : tables.length.toLocaleString("en-US")],
    ...others.map((table) => [table.state, describeTable(table)]),
    ...status.warnings.map((warning) => ["warning", warning]),
    ["last error", status.lastError ?? ""],
  ];
  const hint = ["new", "stopped"].includes(status.state) ? " (`lake run` starts it)" : "";
  return [`${printable(status.name)}: ${status.state}${hint}`, ...alignedLines(rows.filter(([, value]) => value))];
}

function outputLines(status: OutputStatus): string[] {
  const { backlogCommits, backlogSeconds } = status;
  const oldest = `the oldest from ${formatDuration(backlogSeconds * 1000)} ago`;
  const rows = [
    ...status.problems.map((problem) => ["problem", describeProblem(problem)]),
    ["to", status.origin],
    ["backlog", backlogCommits > 0 ? known(count(backlogCommits, "commit"), oldest) : "none"],
    ...status.warnings.map((warning) => ["warning", warning]),
    ...(status.lastError ? [["last error", status.lastError]] : []),
  ];
  return [`${status.name}: ${status.state}`, ...alignedLines(rows)];
}

function maintenanceLines({ healthy, failures, warnings }: MaintenanceStatus): string[] {
  const rows = [
    ...failures.map(({ table, seconds, error }) => [
      "error",
      `${table ?? "The lake"}, for ${formatDuration(seconds * 1000)}: ${error}`,
    ]),
    ...warnings.map((warning) => ["warning", warning]),
  ];
  return [`maintenance: ${healthy ? "working" : "failing"}`, ...alignedLines(rows)];
}

export function run(options: Options, names: string[]): Promise<number> {
  return withLake(options, async (lake) => {
    const statuses = await Promise.all(mirrorsOf(lake, names).map((mirror) => mirror.status()));
    const outputs = names.length > 0 ? [] : await outputStatuses(lake);
    const upkeep = (names.length > 0 ? [] : [await maintenanceStatus(lake.catalog)]).filter(
      ({ healthy, warnings }) => !healthy || warnings.length > 0,
    );
    const keyed = (all: readonly { name: string }[]): object =>
      Object.fromEntries(all.map((each) => [each.name, each]));
    // No mirror's name starts with an underscore.
    const byName = {
      ...keyed(statuses),
      ...(outputs.length > 0 && { _outputs: keyed(outputs) }),
      ...(upkeep[0] && { _maintenance: upkeep[0] }),
    };
    const blocks = [...statuses.map(statusLines), ...outputs.map(outputLines), ...upkeep.map(maintenanceLines)];
    if (options.json) console.log(JSON.stringify(byName, (_, value) => value ?? null, 2));
    else console.log(blocks.map((lines) => lines.join("\n")).join("\n\n") || "The config has no mirror.");
    return options.check && [...statuses, ...outputs, ...upkeep].some(({ healthy }) => !healthy) ? 1 : 0;
  });
}
