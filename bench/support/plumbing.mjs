// Benchmarks reach Lake only as users do. All that they take from its insides is here: words, and throwaway servers.
export { alignedLines, count, formatBytes, parseBytes, sleep } from "../../dist/base/index.js";
export {
  cached,
  findProgram,
  freePort,
  fromCondaForge,
  postgresPrograms,
  runInstaller,
  startChildServer,
  startThrowawayPostgres,
} from "../../dist/demo/index.js";
