// Fails if the files and folders that lie side by side in any folder of src/ import each other in a circle, also through
// types or lazily. dependency-cruiser cannot say this: to it, a folder that uses a file beside it is a circle already.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import ts from "typescript";

const withoutExtension = (path) => path.replace(/\.(tsx?|js)$/, "");

/** The two neighbours that hold the two files: each is the file itself, or a folder, which ends with a slash. */
function neighbours(from, to) {
  const paths = [from, to].map((path) => withoutExtension(path).split(/(?<=\/)/));
  const parting = paths[0].findIndex((part, at) => part !== paths[1][at]);
  return paths.map((parts) => parts.slice(0, parting + 1).join(""));
}

const imports = new Map();
for (const name of readdirSync("src", { recursive: true }).filter((each) => /\.tsx?$/.test(each))) {
  const file = join("src", name);
  for (const { fileName } of ts.preProcessFile(readFileSync(file, "utf8")).importedFiles) {
    if (!fileName.startsWith(".")) continue;
    const [from, to] = neighbours(file, join(dirname(file), fileName));
    imports.set(from, (imports.get(from) ?? new Map()).set(to, `${file} imports ${fileName}`));
  }
}

const visited = new Set();
function visit(node, way) {
  if (way.includes(node)) {
    const circle = [...way.slice(way.indexOf(node)), node];
    const reasons = circle.slice(1).map((to, at) => `  ${imports.get(circle[at]).get(to)}`);
    console.error([circle.join(" → "), ...reasons].join("\n"));
    process.exitCode = 1;
  }
  if (visited.has(node)) return;
  visited.add(node);
  for (const next of imports.get(node)?.keys() ?? []) visit(next, [...way, node]);
}
for (const node of imports.keys()) visit(node, []);
