// The flags that several commands share, and the parsers of their values.
import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { builtInFunctions } from "../../functions/index.ts";
import { createLogger, LOG_LEVELS, type Logger, type LogLevel } from "../../shared/log.ts";

export interface CommandSpec {
  name: string;
  /** The line in the list of commands. */
  summary: string;
  description: string;
  arguments?: Argument[];
  options?: Option[];
  examples: string[];
}

export function defineCommand(spec: CommandSpec): Command {
  const command = new Command(spec.name).summary(spec.summary).description(spec.description);
  for (const argument of spec.arguments ?? []) command.addArgument(argument);
  for (const option of spec.options ?? []) command.addOption(option);
  return command.addHelpText("after", `\nExamples:\n${spec.examples.map((line) => `  ${line}`).join("\n")}`);
}

export function functionArgument(name: "<FUNCTION>" | "<FUNCTION...>" = "<FUNCTION...>"): Argument {
  return new Argument(
    name,
    `built in (${[...builtInFunctions.keys()].join(", ")}), or the path of a .ts or .js module`,
  );
}

export interface SettingFlags {
  set?: string[];
}

export function setOption(): Option {
  return new Option(
    "--set <FUNCTION.KEY=VALUE>",
    "change a function's setting; repeatable; with one function, KEY=VALUE will do",
  ).argParser(repeated());
}

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
}

export function clusterOptions(kubeconfig = "the kubeconfig (default: $KUBECONFIG, then ~/.kube/config)"): Option[] {
  return [
    new Option("--kubeconfig <FILE>", kubeconfig).argParser(nonEmpty),
    new Option("--context <NAME>", "the kubeconfig's context to use").argParser(nonEmpty),
  ];
}

export function namespaceOption(description: string): Option {
  return new Option("-n, --namespace <NAME>", description).argParser(afterEquals(nonEmpty));
}

export interface OutputFlags {
  output?: "json";
}

export function outputOption(): Option {
  return new Option("-o, --output <FORMAT>", "json prints the result as JSON").argParser(
    afterEquals((value) => {
      if (value !== "json") throw new InvalidArgumentError("The only format is json.");
      return value;
    }),
  );
}

export function dryRunOption(): Option {
  return new Option("--dry-run", "change nothing, and print what would be done");
}

export interface LogFlags {
  logLevel: LogLevel;
  logFormat?: "json" | "text";
}

export function logOptions(level: LogLevel = "info"): Option[] {
  return [
    new Option("--log-level <LEVEL>", "the lowest level to log").choices(LOG_LEVELS).default(level),
    new Option("--log-format <FORMAT>", "text on a terminal and json elsewhere, unless given").choices([
      "json",
      "text",
    ]),
  ];
}

export function loggerFor({ logLevel, logFormat }: LogFlags): Logger {
  return createLogger({ level: logLevel, format: logFormat });
}

export function certDirOption(description: string): Option {
  return new Option("--webhook-cert-dir <DIR>", description).argParser(nonEmpty);
}

export function httpUrl(value: string): URL {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new InvalidArgumentError("It must be a URL that starts with http:// or https://.");
  }
  return url;
}

/** An unset shell variable must not select the default cluster, or every network interface. */
export function nonEmpty(value: string): string {
  if (!value) throw new InvalidArgumentError("It is empty.");
  return value;
}

/** kubectl reads `-o=json` as `-o json`. */
export function afterEquals(parse: (value: string) => string): (value: string) => string {
  return (value) => parse(value.replace(/^=/, ""));
}

/** Collects the values of a flag that may be given several times. */
export function repeated(parse = (value: string): string => value): (value: string, earlier?: string[]) => string[] {
  return (value, earlier = []) => [...earlier, parse(value)];
}
