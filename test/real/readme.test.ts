import { expect, test } from "vitest";
import { README_INSTALLATION } from "../support/manual-commands.ts";
import { run } from "./run.ts";
import { env, momentOf, useEmptyCluster, useHistory } from "./support/cluster.ts";

useEmptyCluster([]);
const history = useHistory("/api/v1/namespaces/shop/pods");

test("the README's commands protect a namespace", async () => {
  const printed = await run(["sh", "-ec", README_INSTALLATION], { env });

  const of = (app) => history.filter(({ object }) => object.metadata.labels.app === app);
  const webIsGone = of("web").find(({ type }) => type === "DELETED");
  const databaseIsStopped = of("database").find(({ object }) => object.metadata.deletionTimestamp);
  expect(momentOf(webIsGone)).toBeLessThan(momentOf(databaseIsStopped));
  expect(printed).toMatch(/WaitingFor(Web|Database)Deletion/);
});
