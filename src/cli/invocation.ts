import type { Log } from "../base/index.js";
import type { Format } from "../planner/index.js";

export interface GlobalOptions {
  readonly config: string;
  readonly logFormat: "text" | "json";
  readonly logLevel: keyof Log;
}

/** What each command's file exports as `run`. It gets the options, then the arguments, and may give an exit code. */
export type Run = (options: never, ...args: never[]) => Promise<number | undefined> | Promise<void>;

export interface SqlOptions extends GlobalOptions {
  readonly format: Format;
  readonly branch?: string;
}
