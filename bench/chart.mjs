// Draws docs/performance.svg from what `copy` and `backlog` saved for the usual table on disk with `--json`.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { isTiny, readFlags, refuse } from "./support/flags.mjs";
import { median, megabytes } from "./support/report.mjs";

const CHART = fileURLToPath(new URL("../docs/performance.svg", import.meta.url));
const PANELS = ["copy/mixed", "backlog/mixed"];
const ROLES = { lake: "Lake", peer: "peer", limit: "limit: the data is thrown away" };
const [WIDTH, MARGIN, ROW, BAR] = [800, 24, 28, 16];
/** Where the bars start, how long the longest is, and where the two columns of figures end. */
const [BARS_X, BARS_WIDTH, CPU_X, MEMORY_X] = [200, 360, 690, WIDTH - MARGIN];

// The chart has a background of its own, as a page's theme need not be the one that the browser prefers.
const STYLE = `
  svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --lake: #0969da; --peer: #d4924a; --limit: #afb8c1; }
  @media (prefers-color-scheme: dark) {
    svg { --paper: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --lake: #4493f8; --peer: #b9803f; --limit: #59636e; }
  }
  text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: var(--ink); }
  line { stroke: var(--ink); }
  .paper { fill: var(--paper); } .lake { fill: var(--lake); } .peer { fill: var(--peer); } .limit { fill: var(--limit); }
  .title { font-size: 15px; } .title, .strong { font-weight: 600; }
  .faint { fill: var(--faint); font-size: 12px; } .end { text-anchor: end; }
`;

const escaped = (words) => words.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const text = (x, y, words, classes = "") => `<text x="${x}" y="${y}" class="${classes}">${escaped(words)}</text>`;
const box = (x, y, width, height, classes) =>
  `<rect x="${x}" y="${y}" width="${width}" height="${height}" rx="2" class="${classes}"/>`;

function summary({ name, role, results }) {
  const of = (figure) => results.map((result) => result[figure]);
  const [least, most] = [Math.min(...of("seconds")), Math.max(...of("seconds"))];
  const cpuSeconds = median(results.map((result) => result.cpuSeconds + result.postgresCpuSeconds));
  return { name, role, least, most, seconds: median(of("seconds")), cpuSeconds, peakBytes: median(of("peakBytes")) };
}

function row({ name, role, seconds, least, most, cpuSeconds, peakBytes }, y, longestSeconds) {
  const x = (value) => BARS_X + Math.round((value / longestSeconds) * BARS_WIDTH);
  const weight = role === "lake" ? "strong" : "";
  const middle = y - 4.5;
  return [
    text(BARS_X - 10, y, name, `end ${weight}`),
    box(BARS_X, middle - BAR / 2, x(seconds) - BARS_X, BAR, role),
    `<line x1="${x(least)}" x2="${x(most)}" y1="${middle}" y2="${middle}"/>`,
    text(x(most) + 8, y, `${seconds.toFixed(1)} s`, weight),
    text(CPU_X, y, `${cpuSeconds.toFixed(1)} s`, `end ${weight}`),
    text(MEMORY_X, y, megabytes(peakBytes), `end ${weight}`),
  ].join("");
}

function panel({ title, contenders }, top) {
  const rows = contenders.map(summary).sort((a, b) => a.seconds - b.seconds);
  const longestSeconds = Math.max(...rows.map(({ most }) => most));
  return [
    text(MARGIN, top, title, "title"),
    text(CPU_X, top, "all CPU", "end faint"),
    text(MEMORY_X, top, "memory", "end faint"),
    ...rows.map((each, index) => row(each, top + (index + 1) * ROW + 2, longestSeconds)),
  ];
}

function legend(panels, y) {
  const keys = Object.entries(ROLES).map(([role, words], index) => {
    const x = MARGIN + 70 * index;
    return box(x, y - 10, 11, 11, role) + text(x + 17, y, words, "faint");
  });
  const rounds = new Set(panels.flatMap(({ contenders }) => contenders.map(({ results }) => results.length)));
  const note = `Medians of ${Math.max(...rounds)} rounds, with a line from the least to the most${rounds.has(1) ? "; a bar without one ran once" : ""}. CPU includes the source's.`;
  const [{ machine }] = panels;
  return [...keys, text(MEMORY_X, y, machine, "end faint"), text(MARGIN, y + 20, note, "faint")];
}

const { json } = readFlags({});
if (!json || !existsSync(json)) refuse("The chart needs --json FILE, as written by `race --json FILE`.");
const saved = JSON.parse(readFileSync(json, "utf8"));
const panels = PANELS.flatMap((key) => saved[key] ?? []);
if (panels.length === 0) refuse(`${json} has neither ${PANELS.join(" nor ")}. Run \`race --json ${json}\` first.`);

const shapes = [];
let y = MARGIN + 12;
for (const each of panels) {
  shapes.push(...panel(each, y));
  y += (each.contenders.length + 1.75) * ROW;
}
const height = y + 20 + MARGIN;
const svg = [
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" height="${height}" role="img">`,
  "<title>Seconds that Lake, its peers and Postgres's own clients take for the same work. Shorter is faster.</title>",
  `<style>${STYLE}</style>`,
  box(0, 0, WIDTH, height, "paper"),
  ...shapes,
  ...legend(panels, y),
  "</svg>\n",
];
const file = isTiny ? `${json}.svg` : CHART;
writeFileSync(file, svg.join("\n"));
console.log(`Wrote ${file}`);
