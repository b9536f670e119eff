import { readFileSync, statSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { CacheEntry } from "./cache.ts";

export function compileLazily(filename: string): Script {
  return new Script(readFileSync(filename, "utf8"), { filename });
}

/** Compiles a script, or takes V8's bytecode for it from an earlier start. */
export function compileCached(filename: string): Script {
  const bytes = readFileSync(filename);
  const source = bytes.toString();
  // V8 checks its own version and flags, but of the source only the length, and of the bytecode nothing.
  const node = `${process.version} ${process.platform} ${process.arch} ${statSync(process.execPath).size}`;
  const entry = new CacheEntry("bytecode", `${filename} ${node}`, bytes);
  const cachedData = entry.read();
  let script = cachedData && new Script(source, { filename, cachedData });
  if (script && !script.cachedDataRejected) return script;
  entry.write(() => {
    script = compileWhole(source, filename);
    return script.createCachedData();
  });
  return script ?? new Script(source, { filename });
}

/** V8 would leave each function until its first call, and an image is built without a cluster to make those calls. */
function compileWhole(source: string, filename: string): Script {
  setFlagsFromString("--no-lazy");
  try {
    // With another offset than a script whose bytecode was rejected, or V8 would answer with that lazy one.
    return new Script(source, { filename, columnOffset: 1 });
  } finally {
    setFlagsFromString("--lazy");
  }
}
