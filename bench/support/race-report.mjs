import { count } from "./plumbing.mjs";
import {
  median,
  megabytes,
  printHeading,
  printMemoryTarget,
  printTable,
  printTarget,
  saveFigures,
  spread,
} from "./report.mjs";

const PHASES = {
  copy: {
    title: ({ rows, title }) => `A first copy of ${count(rows, "row")} of ${title}`,
    limit: "binary COPY",
    mostRatio: ({ version }) => (Number.parseInt(version, 10) >= 22 ? 1.2 : 1.5),
    leastSpeedUp: 2,
  },
  backlog: {
    title: ({ rows, changes, title }) =>
      `A backlog of ${count(changes, "change")} to ${count(rows, "row")} of ${title}`,
    limit: "pg_recvlogical",
    mostRatio: () => 0.8,
    leastSpeedUp: 1.5,
  },
};

const figures = ({ results }, name) => results.map((result) => result[name]);
const ratioOf = (lane, other) => median(figures(lane, "seconds")) / median(figures(other, "seconds"));

function printRatioTargets(lake, lanes, { limit, mostRatio, leastSpeedUp }) {
  const { name, node } = lake.contender;
  for (const other of lanes) {
    const [ratio, most, otherName] = [ratioOf(lake, other), mostRatio(node), other.contender.name];
    if (otherName === limit)
      printTarget(`${name} takes ${ratio.toFixed(2)}× ${limit}, of at most ${most}×`, ratio <= most);
    if (other.contender.role !== "peer") continue;
    const claim = `${name} is ${(1 / ratio).toFixed(2)}× as fast as ${otherName}, of at least ${leastSpeedUp}×`;
    printTarget(claim, 1 / ratio >= leastSpeedUp);
  }
}

/** Only the usual table on disk has targets for time. */
export function reportPhase({ flags, description }, workload, phase, lanes) {
  printHeading(PHASES[phase].title(workload), description);
  const rows = lanes.map((lane) => [
    lane.contender.name,
    `${lane.results.length}`,
    spread(figures(lane, "seconds")),
    `${ratioOf(lane, lanes[0]).toFixed(2)}×`,
    spread(figures(lane, "cpuSeconds")),
    spread(figures(lane, "postgresCpuSeconds")),
    spread(
      figures(lane, "peakBytes").map((bytes) => bytes / 1e6),
      0,
    ),
  ]);
  const heading = ["median (least to most)", "rounds", "seconds", "ratio", "own CPU, s", "source's CPU, s", "peak, MB"];
  printTable([heading, ...rows]);
  const lakes = lanes.filter(({ contender }) => contender.role === "lake");
  const keyIndexBytes = lakes[0]?.results[0].keyIndexBytes;
  if (keyIndexBytes) console.log(`  Lake's key index takes ${megabytes(keyIndexBytes)} on disk`);
  for (const lake of lakes) {
    if (workload.name === "mixed" && !flags.minio) printRatioTargets(lake, lanes, PHASES[phase]);
    printMemoryTarget(Math.max(...figures(lake, "peakBytes")), lake.contender.name);
  }
  const contenders = lanes.map(({ contender: { name, role }, results }) => ({ name, role, results }));
  saveFigures(flags, `${phase}/${workload.name}`, { contenders });
}
