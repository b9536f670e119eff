import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { builtInFunctions } from "../../functions/index.ts";
import { createLogger, LOG_LEVELS, type Logger, type LogLevel } from "../../shared/log.ts";

export interface CommandSpec {
  name: string;
  /** For the list of commands. */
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
  ).argParser((value: string, earlier: string[] = []) => [...earlier, value]);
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

export interface ListenFlags {
  port?: number;
  host?: string;
  allowSender?: string[];
  audience?: string;
  allowUnauthenticatedEvents?: boolean;
  maxRequests?: number;
}

export function listenOptions(defaultPort: string): Option[] {
  return [
    new Option("--port <N>", `the port to listen on; 0 picks a free one (default: ${defaultPort})`).argParser(port),
    new Option("--host <ADDRESS>", "the address to listen on (default: 127.0.0.1)").argParser(nonEmpty),
    new Option(
      "--allow-sender <USERNAME>",
      "take events from this Kubernetes user; repeatable; may end in *",
    ).argParser((value: string, earlier: string[] = []) => [...earlier, nonEmpty(value)]),
    new Option("--audience <TEXT>", "what a sender's token must be issued for (default: unmoor)").argParser(nonEmpty),
    new Option("--allow-unauthenticated-events", "take events from anybody; manual runs still need a token").conflicts(
      "allowSender",
    ),
    new Option("--max-requests <N>", "answer 429 beyond this many at once (default: 128)").argParser(positiveInteger),
  ];
}

export interface WebhookFlags {
  webhookPort?: number;
  webhookCertDir?: string;
}

export const DEFAULT_WEBHOOK_PORT = 9443;

export function webhookOptions(): Option[] {
  const fallback = `${DEFAULT_WEBHOOK_PORT} with --webhook-cert-dir, else the one that install registered`;
  return [
    new Option("--webhook-port <N>", `the port for admission, over TLS (default: ${fallback})`).argParser(port),
    certDirOption("serve admission with this folder's tls.crt and tls.key (default: the ones that install made)"),
  ];
}

export function certDirOption(description: string): Option {
  return new Option("--webhook-cert-dir <DIR>", description).argParser(nonEmpty);
}

export function webhookUrl(value: string): URL {
  const url = URL.canParse(value) ? new URL(value) : undefined;
  if (url?.protocol !== "https:") throw new InvalidArgumentError("Kubernetes calls webhooks only at https:// URLs.");
  if (url.username || url.password || url.search || url.hash) {
    throw new InvalidArgumentError("Kubernetes allows no user, query or fragment in a webhook's URL.");
  }
  if (url.port === "0") throw new InvalidArgumentError("The API server needs to know the port, so it cannot be 0.");
  return url;
}

export function port(value: string): number {
  const number = parsePort(value);
  if (number === undefined) throw new InvalidArgumentError("A port is a number from 0 to 65535.");
  return number;
}

export function parsePort(text: string): number | undefined {
  return /^\d+$/.test(text) && Number(text) <= 65535 ? Number(text) : undefined;
}

export interface WatchFlags {
  concurrency?: number;
  resyncSeconds?: number;
  replyTimeoutSeconds?: number;
}

export function watchOptions(): Option[] {
  return [
    new Option("--concurrency <N>", "the most objects to work on at once (default: 16)").argParser(positiveInteger),
    new Option("--resync-seconds <N>", "how often an unchanged object is looked at (default: 600)").argParser(
      positiveInteger,
    ),
  ];
}

export function replyTimeoutOption(): Option {
  const description = "how long after a broker took an event it is sent again, if no reply has come (default: 60)";
  return new Option("--reply-timeout-seconds <N>", description).argParser(positiveInteger);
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

function positiveInteger(value: string): number {
  if (!/^[1-9]\d{0,5}$/.test(value)) throw new InvalidArgumentError("It must be a whole number from 1 to 999999.");
  return Number(value);
}
