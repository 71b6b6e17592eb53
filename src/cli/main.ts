#!/usr/bin/env node
import { CommanderError } from "commander";
import { program } from "./commands.js";

const LINGER_MS = 1000;

// A reader such as `head` may leave early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));

async function fail(error: unknown): Promise<void> {
  const { reportFailure } = await import("./failure.js");
  process.exitCode = reportFailure(error, program.opts());
}

process.on("uncaughtException", (error) => void fail(error).finally(() => process.exit()));

try {
  // SQL that starts with a comment is not an option. After `--` nothing is, and another program may get it.
  const end = [...process.argv, "--"].indexOf("--");
  const words = process.argv.map((word, at) => (at < end ? word.replace(/^--(?=[^\n]*\n)/, " --") : word));
  await program.parseAsync(words);
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else await fail(error);
}

// A connection to a server that has stopped answering must not keep a finished command alive.
process.stdout.write("", () => setTimeout(() => process.exit(), LINGER_MS).unref());
