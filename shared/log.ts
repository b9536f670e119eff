import { messageOf, printable, truncate } from "./text.ts";

const MAX_FIELD_LENGTH = 16_384;

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];
export type LogFields = Record<string, unknown>;

/** Messages are constant; whatever varies goes into fields. */
export interface Logger extends Record<LogLevel, (message: string, fields?: LogFields) => void> {
  with(fields: LogFields): Logger;
}

export interface LogOptions {
  level?: LogLevel;
  /** Defaults to text on a terminal and JSON elsewhere. */
  format?: "json" | "text";
  stream?: { write(line: string): unknown; isTTY?: boolean };
}

export function createLogger(options: LogOptions = {}, bound: LogFields = {}): Logger {
  const { level: lowest = "info", stream = process.stderr } = options;
  const render = (options.format ?? (stream.isTTY ? "text" : "json")) === "text" ? asText : asJson;
  const at = (level: LogLevel): Logger[LogLevel] =>
    LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(lowest)
      ? () => {}
      : (message, fields) => void stream.write(`${render(level, message, fieldsOf(bound, fields))}\n`);
  return {
    debug: at("debug"),
    info: at("info"),
    warn: at("warn"),
    error: at("error"),
    with: (fields) => createLogger(options, { ...bound, ...fields }),
  };
}

export const silentLogger: Logger = createLogger({ level: "error", stream: { write: () => {} } });

/** A function may log anything. A field that is circular, throws or is huge spoils only itself. */
function fieldsOf(...sources: (LogFields | undefined)[]): LogFields {
  const fields: LogFields = {};
  for (const source of sources) {
    for (const key of Object.keys(source ?? {})) {
      try {
        const value = source?.[key];
        const text = typeof value === "string" ? value : JSON.stringify(value, replacer);
        fields[key] = text?.length > MAX_FIELD_LENGTH ? truncate(text, MAX_FIELD_LENGTH) : value;
      } catch (error) {
        fields[key] = `[cannot be logged: ${messageOf(error).split("\n")[0]}]`;
      }
    }
  }
  return fields;
}

function replacer(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  return value instanceof Error ? messageOf(value) : value;
}

function asJson(level: LogLevel, message: string, fields: LogFields): string {
  const head = { time: new Date().toISOString(), level, message };
  // These three come first in the line, and no field can replace them.
  return JSON.stringify({ ...head, ...fields, ...head }, replacer);
}

function asText(level: LogLevel, message: string, fields: LogFields): string {
  const pairs = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => {
      const bare = typeof value === "string" && /^[^\s"]+$/.test(value);
      return `${key}=${bare ? value : JSON.stringify(value, replacer)}`;
    });
  return printable([new Date().toTimeString().slice(0, 8), level.padEnd(5), message, ...pairs].join(" "));
}
