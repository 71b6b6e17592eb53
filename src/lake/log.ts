import { destination, pino } from "pino";
import { type Log, printable } from "../base/index.js";

export interface LogOptions {
  readonly format: "text" | "json";
  readonly level: keyof Log;
}

interface LogRecord {
  readonly time: string;
  readonly level: string;
  readonly msg: string;
  readonly mirror?: string;
}

/** Fields only repeat the message's facts, so people get the message alone. */
function readableLine({ time, level, msg, mirror }: LogRecord): string {
  const message = printable(`${mirror ? `${mirror}: ` : ""}${msg}`).replaceAll("\n", "\n    ");
  return `${time.slice(0, 19)}Z ${level.padEnd(5)} ${message}\n`;
}

/** Writes to stderr at once, so that nothing is lost when the process ends. */
export function createLog({ format, level }: LogOptions): Log {
  const stderr = destination({ fd: 2, sync: true });
  return pino(
    { level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (name) => ({ level: name }) } },
    format === "json" ? stderr : { write: (line) => void stderr.write(readableLine(JSON.parse(line))) },
  );
}
