type LogLine = (fields: object, message: string) => void;

/** The part of pino's logger that Lake uses. Messages are whole sentences; fields repeat their facts for machines. */
export interface Log {
  readonly debug: LogLine;
  readonly info: LogLine;
  readonly warn: LogLine;
  readonly error: LogLine;
}

const ignore: LogLine = () => undefined;

export const silentLog: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** Names from the source reach messages, and must not steer a terminal. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

/** Adds the fields to each line, and the prefix to its message. */
export function withFields(log: Log, shared: object, prefix = ""): Log {
  const at = (level: keyof Log) => (fields: object, message: string) =>
    log[level]({ ...shared, ...fields }, prefix + message);
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}
