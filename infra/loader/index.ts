// This folder turns the FUNCTION arguments of a command into definitions. Start with `loadFunctions` below. module.ts
// compiles users' modules, and is loaded only when there is one.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { builtInFunctions } from "../../functions/index.ts";
import { type FunctionDefinition, isFunctionDefinition } from "../../shared/definition/function.ts";
import { valueAt } from "../../shared/json.ts";
import { messageOf } from "../../shared/text.ts";
import { configure } from "./settings.ts";

const MODULE = /\.[cm]?[jt]s$/;

/** Each source is a built-in name or the path of a module. Each setting is `FUNCTION.KEY=VALUE`. */
export async function loadFunctions(
  sources: readonly string[],
  settings: readonly string[] = [],
): Promise<FunctionDefinition[]> {
  const functions: FunctionDefinition[] = [];
  for (const source of sources) {
    const fn = await loadFunction(source);
    const twin = functions.findIndex(({ name }) => name === fn.name);
    if (twin >= 0) throw new Error(`two functions are named "${fn.name}": ${sources[twin]} and ${source}`);
    functions.push(fn);
  }
  return configure(functions, settings);
}

async function loadFunction(source: string): Promise<FunctionDefinition> {
  const builtIn = builtInFunctions.get(source);
  if (builtIn) return (await builtIn()).default;
  if (!MODULE.test(source)) {
    const known = [...builtInFunctions.keys()].join(", ");
    throw new Error(`unknown function "${source}"; give a built-in one (${known}) or the path of a .ts or .js module`);
  }
  const file = resolve(source);
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) throw new Error(`cannot load ${source}: no such file`);
  const { importModule } = await import("./module.ts");
  const exports = await importModule(file).catch((cause: unknown) => {
    throw new Error(`cannot load ${source}: ${messageOf(cause).replace(/\nRequire stack:.*/s, "")}`, { cause });
  });
  // A CommonJS module's default export is the module itself.
  const fn = valueAt(exports, ["default"]) ?? (isFunctionDefinition(exports) ? exports : undefined);
  if (isFunctionDefinition(fn)) return fn;
  const fault = fn === undefined ? "has no default export" : "has a default export that is not an unmoor function";
  throw new Error(`${source} ${fault}; it should end with: export default defineFunction({ ... })`);
}
