#!/usr/bin/env node
// This is dist/cli.js. The program is a script beside it, because Node 20 can keep the bytecode of no ES module.
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { compileCached, compileLazily } from "./bytecode.ts";

// The commands that are deployed have a script without the others, since bytecode costs time and memory by its size.
const isService = ["serve", "watch", "run"].includes(process.argv[2] ?? "");
const url = new URL(isService ? "cli/service.cjs" : "cli/main.cjs", import.meta.url);
const script = (isService ? compileCached : compileLazily)(fileURLToPath(url));
// In a script that comes from bytecode, `import()` does not work.
script.runInThisContext()(createRequire(url), url.href, (specifier: string) => import(specifier));
