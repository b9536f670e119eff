// The command line, in dist/cli: three scripts, of which infra/cli/start.ts runs one, and the parts that they may require.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import * as yaml from "yaml";
import { locales } from "zod";

/** Large, and behind an `import()`. A part has its own copy of what it imports, so it must share no class or state. */
const PARTS = {
  kubeconfig: "node_modules/@kubernetes/client-node/dist/config.js",
  tracing: "shared/telemetry/tracing.ts",
  certificates: "infra/deploy/issue.ts",
  cel: "shared/cel/compile.ts",
};
/** Large, and imported outright. Each is replaced by a module that loads it at the first use. */
const LIBRARIES = { yaml: "node_modules/yaml/browser/index.js", locales: "node_modules/zod/v4/locales/index.js" };

export async function bundleProgram(common) {
  const options = { ...common, outdir: "dist/cli", format: "cjs", outExtension: { ".js": ".cjs" } };
  const script = (name, ...plugins) =>
    build({
      ...options,
      entryPoints: { [name]: "infra/cli/main.ts" },
      banner: { js: '(function (require, __url, __import) { "use strict";' },
      footer: { js: "})" },
      define: { "import.meta.url": "__url" },
      supported: { "dynamic-import": false },
      plugins: [...plugins, withoutParts(common.absWorkingDir), withLazyLibraries, withJiti],
    });
  await Promise.all([
    build({ ...options, entryPoints: { ...PARTS, ...LIBRARIES } }),
    script("main"),
    script("service", withCommands("serve")),
    script("watcher", withCommands("watch", "run")),
  ]);
}

/** The others keep their flags and help, but not what their actions import. */
const withCommands = (...names) => ({
  name: "with commands",
  setup(plugin) {
    const others = new RegExp(`commands.(?!(${names.join("|")})\\.ts$)[\\w-]+\\.ts$`);
    plugin.onResolve({ filter: /./ }, ({ path, kind, importer }) =>
      kind === "dynamic-import" && others.test(importer) ? { path, external: true } : undefined,
    );
  },
});

const withoutParts = (root) => ({
  name: "without parts",
  setup(plugin) {
    const parts = new Map(Object.entries(PARTS).map(([name, file]) => [join(root, file), `./${name}.cjs`]));
    plugin.onResolve({ filter: /./ }, async ({ path, kind, resolveDir }) => {
      if (kind !== "dynamic-import") return undefined;
      const part = parts.get((await plugin.resolve(path, { kind: "import-statement", resolveDir })).path);
      return part && { path: part, external: true };
    });
  },
});

const withLazyLibraries = {
  name: "with lazy libraries",
  setup(plugin) {
    plugin.onResolve({ filter: /^\.\/(yaml|locales)\.cjs$/ }, ({ path }) => ({ path, external: true }));
    plugin.onResolve({ filter: /^yaml$/ }, ({ path }) => ({ path, namespace: "lazy" }));
    plugin.onLoad({ filter: /^yaml$/, namespace: "lazy" }, () => {
      const getters = Object.keys(yaml).map((name) => `get "${name}"() { return require("./yaml.cjs")["${name}"]; }`);
      return { contents: `module.exports = { ${getters.join(", ")} };` };
    });
    // Half of zod is its messages in other languages. Each is a function, so `z.locales` can stay whole.
    plugin.onLoad({ filter: /zod.v4.locales.index\.js$/ }, () => ({
      contents: Object.keys(locales)
        .map((name) => `export const ${name} = () => require("./locales.cjs").${name}();`)
        .join("\n"),
    }));
  },
};

/** Its `import()` loads users' ES modules, and so must not become a `require` as ours do. */
const withJiti = {
  name: "with jiti",
  setup(plugin) {
    plugin.onLoad({ filter: /jiti.lib.jiti\.mjs$/ }, ({ path }) => {
      const source = readFileSync(path, "utf8");
      if (!source.includes("=> import(id)")) throw new Error("jiti no longer imports as it did");
      return { contents: source.replace("=> import(id)", "=> __import(id)") };
    });
  },
};
