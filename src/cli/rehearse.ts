import { loadRehearsalConfig } from "../lake/index.js";
import { type Format, formatReport, passes, rehearse, runCommand } from "../rehearsal/index.js";
import type { GlobalOptions } from "./invocation.js";
import { stopSignal } from "./stop-signal.js";

interface Options extends GlobalOptions {
  readonly on: string;
  readonly mirror?: string;
  readonly format: Format;
}

export async function run(options: Options, command: string[]): Promise<number> {
  const config = await loadRehearsalConfig(options.config, { url: options.on, mirror: options.mirror });
  // A terminal that closes must not keep the database from being cleaned up.
  process.once("SIGHUP", () => process.emit("SIGTERM"));
  const report = await rehearse(config, (signal) => runCommand(command, signal), stopSignal());
  console.log(formatReport(report, options.format));
  return passes(report) ? 0 : 1;
}
