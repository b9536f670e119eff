// Bundles the command line and the library. Unbundled, the imports alone cost a cold start more than a second.
import { chmodSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { bundleProgram } from "./program.js";

const root = fileURLToPath(new URL("../..", import.meta.url));

const REQUIRE =
  'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);';

const common = {
  absWorkingDir: root,
  outdir: "dist",
  bundle: true,
  platform: "node",
  target: "node20",
  // Less to parse at every start. Names are kept, for stack traces and profiles.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 500,
  alias: {
    // Its build for Node is CommonJS, whose named exports a bundled `import()` cannot see. This one is ES modules.
    yaml: "./node_modules/yaml/browser/index.js",
    // KubeConfig reaches Node's own module of this name, which prints a deprecation warning from Node 22 on.
    punycode: "./node_modules/punycode/punycode.js",
  },
  logLevel: "warning",
};

rmSync(`${root}dist`, { recursive: true, force: true });
await Promise.all([
  build({
    ...common,
    entryPoints: {
      index: "shared/index.ts",
      testing: "infra/testing/index.ts",
      fetch: "infra/platform/fetch.ts",
      lambda: "infra/platform/lambda.ts",
    },
    splitting: true,
    format: "esm",
    external: ["vitest"],
    // Bundled CommonJS code still requires Node's own modules.
    banner: { js: REQUIRE },
  }),
  // It requires Node's modules too, because to import one is to load all that it would offer lazily.
  build({
    ...common,
    entryPoints: { cli: "infra/cli/start.ts" },
    format: "cjs",
    banner: { js: `${REQUIRE} const __url = import.meta.url;` },
    define: { "import.meta.url": "__url" },
  }),
  bundleProgram(common),
]);
chmodSync(`${root}dist/cli.js`, 0o755);
