// Bundles the command line and the library. Unbundled, the imports alone cost a cold start more than a second.
import { chmodSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("../..", import.meta.url));

rmSync(`${root}dist`, { recursive: true, force: true });
await build({
  absWorkingDir: root,
  entryPoints: {
    cli: "infra/cli/main.ts",
    index: "shared/index.ts",
    testing: "infra/testing/index.ts",
    fetch: "infra/platform/fetch.ts",
    lambda: "infra/platform/lambda.ts",
  },
  outdir: "dist",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  // Less to parse at every start. Names are kept, for stack traces and profiles.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 500,
  // jiti finds its compiler by a path relative to its own files.
  external: ["jiti", "vitest"],
  alias: {
    // Its build for Node is CommonJS, whose named exports a bundled `import()` cannot see. This one is ES modules.
    yaml: "./node_modules/yaml/browser/index.js",
    // KubeConfig reaches Node's own module of this name, which prints a deprecation warning from Node 22 on.
    punycode: "./node_modules/punycode/punycode.js",
  },
  // Bundled CommonJS code still requires Node's own modules.
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
  },
  logLevel: "warning",
});
chmodSync(`${root}dist/cli.js`, 0o755);
