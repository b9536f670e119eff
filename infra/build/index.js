// This folder turns the source into dist/. `npm run build` starts here: install.js fetches the dependencies if they
// are missing or out of date, and bundle.js makes the bundle. Type declarations come from tsc, in `npm run prepare`.
import "./install.js";

// Not a static import, because esbuild may have been installed only just now.
await import("./bundle.js");
