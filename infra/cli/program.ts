import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { messageOf, printable } from "../../shared/text.ts";

/** Runs one command and ends the process. Whatever a command throws becomes one line and exit code 1. */
export async function runProgram(commands: readonly Command[]): Promise<never> {
  const program = new Command("unmoor")
    .description(manifest.description)
    .version(manifest.version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: (text, write) => write(`${oneLine(text)}\n`) })
    .addHelpText("after", '\nRun "unmoor COMMAND --help" for its options and examples.');
  for (const command of commands) program.addCommand(command.copyInheritedSettings(program));

  // A closed pipe, as after `| head`, must not stop a command halfway through its writes.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  process.on("uncaughtException", exitWithError);
  try {
    await program.parseAsync(commandFirst(process.argv.slice(2)), { from: "user" });
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode;
    else fail(error);
  }
  // A user's module may hold a timer or a socket that would keep the process alive.
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
  process.exit();
}

/** The listener for uncaught errors. A command that must outlive them takes it off. */
export function exitWithError(error: unknown): never {
  fail(error);
  process.exit();
}

function fail(error: unknown): void {
  process.stderr.write(`error: ${oneLine(messageOf(error))}\n`);
  process.exitCode = 1;
}

function oneLine(text: string): string {
  return printable(text.trim().replace(/\s*\n\s*/g, " "));
}

/** kubectl takes its flags before the command too. They are moved behind it, where the command may refuse them. */
function commandFirst(args: string[]): string[] {
  let index = 0;
  for (;;) {
    const arg = args[index] ?? "";
    if (/^(-[no]|--(kubeconfig|context|namespace|output))$/.test(arg)) index += 2;
    else if (/^(-[no].|--(kubeconfig|context|namespace|output)=)/.test(arg)) index += 1;
    else return arg ? [arg, ...args.slice(0, index), ...args.slice(index + 1)] : args;
  }
}
