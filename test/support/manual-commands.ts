// Which test runs each command that the manual shows.
import { blocksOf, commandsOf } from "./manual.ts";

/** test/package/manual.test.ts types these pages' commands into one cluster, in this order, with UNMOOR_MANUAL=all. */
export const FOLLOWED = `helm recipes deploy teardown-order scan delete teardown-policy explain release ui commands
  operations security events guide admission README opentelemetry-takeover opentelemetry-collector solrcloud
  cluster-service-version cluster check`
  .split(/\s+/)
  .map((name) => (name === "README" ? "README.md" : `docs/${name}.md`));

/** The blocks that install unmoor, try it out and remove it. */
export const README_INSTALLATION = blocksOf("README.md")
  .flatMap(({ code }) => (code.startsWith("helm ") ? code : []))
  .join("");

const RUN_BY: Record<string, (page: string, command: string) => boolean> = {
  ".ci/run": (_, command) => /^(npm (ci|start|test)|\S+ npm run test:upstream)$/.test(command),
  "test/package/package.test.ts": (page) => page === "docs/tutorial.md",
  "test/real/chart.test.ts": (page, command) => page === "docs/security.md" && command.includes("port-forward"),
  "test/real/readme.test.ts": (page, command) =>
    page === "README.md" && README_INSTALLATION.replace(/ \\\n +/g, " ").includes(command),
};

/** No test runs these as they are shown. */
export const NOT_RUN: Record<string, RegExp> = {
  "needs Docker and a registry": /^docker build /,
};

/** The commands of a page that are neither another test's nor in the list above. */
export function commandsToFollow(page: string): string[] {
  return commandsOf(page)
    .filter((command) => !Object.values(RUN_BY).some((runs) => runs(page, command)))
    .filter((command) => !Object.values(NOT_RUN).some((pattern) => pattern.test(command)));
}
