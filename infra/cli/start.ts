#!/usr/bin/env node
// This is dist/cli.js. The program is a script beside it, because Node 20 can keep the bytecode of no ES module.
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { compileCached, compileLazily } from "./bytecode.ts";

// The commands that are deployed have a script without the others, since a script costs time and memory by its size.
const [, , command = ""] = process.argv;
const name = command === "serve" ? "service" : ["watch", "run"].includes(command) ? "watcher" : "main";
const url = new URL(`cli/${name}.cjs`, import.meta.url);
// Only a function is started while an event waits. The watcher is smaller if it compiles no more than it runs.
const script = (command === "serve" ? compileCached : compileLazily)(fileURLToPath(url));
// In a script that comes from bytecode, `import()` does not work.
script.runInThisContext()(createRequire(url), url.href, (specifier: string) => import(specifier));
