import { checkCommand } from "./commands/check.ts";
import { demoCommand } from "./commands/demo.ts";
import { devCommand } from "./commands/dev.ts";
import { explainCommand } from "./commands/explain.ts";
import { installCommand } from "./commands/install.ts";
import { invokeCommand } from "./commands/invoke.ts";
import { manifestsCommand } from "./commands/manifests.ts";
import { newCommand } from "./commands/new.ts";
import { reconcileCommand } from "./commands/reconcile.ts";
import { releaseCommand } from "./commands/release.ts";
import { runCommand } from "./commands/run.ts";
import { serveCommand } from "./commands/serve.ts";
import { uninstallCommand } from "./commands/uninstall.ts";
import { watchCommand } from "./commands/watch.ts";
import { runProgram } from "./program.ts";

// In the order of `--help`. A command imports what it needs inside its action, so that it costs the others nothing.
void runProgram([
  demoCommand,
  devCommand,
  installCommand,
  runCommand,
  serveCommand,
  watchCommand,
  invokeCommand,
  reconcileCommand,
  explainCommand,
  releaseCommand,
  uninstallCommand,
  manifestsCommand,
  newCommand,
  checkCommand,
]);
