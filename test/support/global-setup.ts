import type { TestProject } from "vitest/node";
import { type Binaries, findBinaries } from "../../infra/local/binaries.ts";

declare module "vitest" {
  interface ProvidedContext {
    binaries: Binaries;
  }
}

/** Once for the whole run, so that a first installation counts against no test's time limit. */
export default async function setup(project: TestProject): Promise<void> {
  project.provide("binaries", await findBinaries({ onProgress: (message) => console.error(message) }));
}
