// Measures `lake serve`: against a bare Fastify route that sends the same bytes, and as the tables grow tenfold.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { isTiny, readFlags } from "./support/flags.mjs";
import { newLake } from "./support/lake.mjs";
import { count, freePort } from "./support/plumbing.mjs";
import { median, printHeading, printTarget, spread } from "./support/report.mjs";
import { withFolder } from "./support/servers.mjs";
import { until } from "./support/until.mjs";

const CONNECTIONS = 16;
const ROUND_MS = isTiny ? 50 : 1000;
const SNAPSHOTS = isTiny ? 3 : 100;
const TABLES_PER_COMMIT = 500;
const TOKEN = "bench";
/** Rounds of one setup differ by this much, so a smaller growth in cost is not one. */
const NOISE = 1.15;
const COLUMNS = Array.from({ length: 12 }, (_, i) => `column_${i} BIGINT`);

const flags = readFlags({ tables: 10_000 });

const BARE_SERVER = `
  import { readFileSync } from "node:fs";
  import Fastify from "fastify";
  const body = readFileSync(process.argv[1]);
  Fastify()
    .get("/v1/namespaces/:namespace/tables/:table", (_, reply) => void reply.type("application/json").send(body))
    .listen({ host: "127.0.0.1", port: Number(process.argv[2]) });`;

async function get(port, path) {
  const response = await fetch(`http://127.0.0.1:${port}${path}`, { headers: { authorization: `Bearer ${TOKEN}` } });
  return Buffer.from(await response.arrayBuffer());
}

async function startBare({ folder, defer }, body) {
  const [file, port] = [join(folder, "body.json"), await freePort()];
  writeFileSync(file, body);
  const options = { cwd: fileURLToPath(new URL("..", import.meta.url)), stdio: "ignore" };
  const child = spawn(process.execPath, ["--input-type=module", "--eval", BARE_SERVER, file, `${port}`], options);
  defer(() => child.kill() && once(child, "exit"));
  await until("bare Fastify", () => get(port, "/").catch(() => false));
  return port;
}

async function startLake(place, tables) {
  const lake = newLake(place, { maintenance: false, server: { tokens: [{ token: TOKEN, role: "read" }] } });
  const session = await lake.open();
  await session.alter(`CREATE SCHEMA many; CREATE SCHEMA one; CREATE TABLE one.busy (${COLUMNS})`);
  const creations = Array.from({ length: tables }, (_, n) => `CREATE TABLE many.t${n} (${COLUMNS})`);
  while (creations.length > 0) await session.alter(creations.splice(0, TABLES_PER_COMMIT).join(";"));
  for (let n = 0; n < SNAPSHOTS; n++) await session.query(`INSERT INTO one.busy (column_0) VALUES (${n})`);
  return Number(new URL(await lake.start("serve")).port);
}

/** Only counts bytes, so that the client is not what limits either server. */
function hammer(port, nextPath, endsAtMs) {
  return new Promise((resolve, reject) => {
    let [answered, awaitedBytes] = [0, 0];
    const ask = () =>
      socket.write(`GET ${nextPath()} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer ${TOKEN}\r\n\r\n`);
    const callback = (length, buffer) => {
      if (awaitedBytes === 0) {
        const head = buffer.toString("latin1", 0, buffer.indexOf("\r\n\r\n") + 4);
        if (!head.startsWith("HTTP/1.1 200")) return void socket.destroy(new Error(head));
        awaitedBytes = head.length + Number(/content-length: (\d+)/i.exec(head)[1]);
      }
      awaitedBytes -= length;
      if (awaitedBytes > 0) return;
      answered++;
      if (performance.now() < endsAtMs) ask();
      else socket.end(() => resolve(answered));
    };
    const socket = connect(
      { port, host: "127.0.0.1", noDelay: true, onread: { buffer: Buffer.alloc(2 ** 18), callback } },
      ask,
    );
    socket.on("error", reject);
  });
}

/** Each contender's requests a second, by round. They take turns, after a round that warms them. */
async function rates(contenders, connections = CONNECTIONS) {
  const samples = contenders.map(() => []);
  for (let round = 0; round <= flags.repeats; round++) {
    for (const [index, [port, nextPath]] of contenders.entries()) {
      const startMs = performance.now();
      const counts = await Promise.all(
        Array.from({ length: connections }, () => hammer(port, nextPath, startMs + ROUND_MS)),
      );
      if (round > 0) samples[index].push((counts.reduce((a, b) => a + b) * 1000) / (performance.now() - startMs));
    }
  }
  return samples;
}

function reportGrowth(what, sizes, measured, tablesEach) {
  const costsUs = measured.map((each, index) => each.map((rate) => 1e6 / rate / tablesEach[index]));
  console.log(what);
  for (const [index, size] of sizes.entries())
    console.log(`  ${count(size, "table")}: ${spread(costsUs[index])} µs a table`);
  const ratio = median(costsUs[1]) / median(costsUs[0]);
  printTarget(`${ratio.toFixed(2)}× the cost, of at most ${NOISE}×`, ratio <= NOISE);
}

await withFolder(flags, async (place) => {
  printHeading("The REST catalog", "SQLite catalog", "bearer token", count(flags.repeats, "round"));
  const sizes = [Math.ceil(flags.tables / 10), flags.tables];
  const ports = [await startLake(place, sizes[0]), await startLake(place, sizes[1])];

  const busy = () => "/v1/namespaces/one/tables/busy";
  const body = await get(ports[0], busy());
  const [lake, bare] = await rates([ports[0], await startBare(place, body)].map((port) => [port, busy]));
  console.log(`Loading ${SNAPSHOTS} snapshots, ${body.length} bytes`);
  console.log(`  Lake: ${spread(lake, 0)} a second\n  bare Fastify: ${spread(bare, 0)} a second`);
  const ratio = median(lake) / median(bare);
  printTarget(`${ratio.toFixed(2)}× the rate, of at least 0.5×`, ratio >= 0.5);

  for (const [index, size] of sizes.entries())
    for (let table = 0; table < size; table++) await get(ports[index], `/v1/namespaces/many/tables/t${table}`);
  const anyOf = (size) => () => `/v1/namespaces/many/tables/t${Math.floor(Math.random() * size)}`;
  reportGrowth(
    "Loading tables at random",
    sizes,
    await rates(ports.map((port, index) => [port, anyOf(sizes[index])])),
    [1, 1],
  );
  reportGrowth(
    "Listing all tables",
    sizes,
    await rates(
      ports.map((port) => [port, () => "/v1/namespaces/many/tables"]),
      1,
    ),
    sizes,
  );
});
