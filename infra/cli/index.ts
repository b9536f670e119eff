#!/usr/bin/env node
// This folder is the command line, and this file becomes dist/cli.js. The folder holds flags and printing only. To follow
// a command, start with its file in commands/, which parses the flags and calls the folder that does the work.
//
// What serve, watch and run need is imported statically, so that `serve --help` fills Node's compile cache with it when
// an image is built. The other commands import their folders inside their actions, so that a start does not load them.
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

// `--help` lists them in this order.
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
