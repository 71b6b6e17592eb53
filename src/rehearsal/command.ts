import { spawn } from "node:child_process";
import { messageOf } from "../base/index.js";

/** How long an interrupted command has to end by itself. */
const GRACE_MS = 5000;

/** Runs a program with no shell, and with all its output on stderr. Once it has ended, gives how it failed, if it did. */
export function runCommand(
  [program = "", ...args]: readonly string[],
  signal: AbortSignal,
): Promise<string | undefined> {
  signal.throwIfAborted();
  const child = spawn(program, args, { stdio: ["inherit", 2, 2] });
  let timer: NodeJS.Timeout | undefined;
  const interrupt = (): void => {
    child.kill("SIGTERM");
    timer = setTimeout(() => child.kill("SIGKILL"), GRACE_MS);
  };
  signal.addEventListener("abort", interrupt, { once: true });
  return new Promise<string | undefined>((resolve) => {
    child.once("error", (error) => resolve(`The command could not be started: ${messageOf(error)}.`));
    child.once("exit", (code, killedBy) => {
      const how = killedBy ? `was ended by ${killedBy}` : `failed with exit code ${code}`;
      resolve(code === 0 ? undefined : `The command ${how}.`);
    });
  }).finally(() => {
    signal.removeEventListener("abort", interrupt);
    clearTimeout(timer);
  });
}
