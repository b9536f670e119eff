// Users keep the container files, projects and manifests that release 0.1.0 gave them, so their command lines are
// frozen here. test/e2e/deploy-files.test.ts builds that release's own container file.
import { symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { eventFor, noteIn } from "./fixtures/cli/objects.ts";
import { folderWith, listen, selfSigned } from "./support/loopback.ts";
import { ROOT, readPage } from "./support/manual.ts";
import { TestProcess } from "./support/process.ts";

const APP = "node /app/dist/cli.js";
const PROJECT = "node /functions/node_modules/unmoor/dist/cli.js";

/** Runs a line in a folder that stands for the image. Its cluster and its sink are a server that hangs up. */
async function startInImage(line) {
  const { port } = await listen(createServer((socket) => socket.destroy()));
  const { cert, key } = selfSigned("webhook");
  const root = folderWith({
    "functions/src/note.ts": readPage("test/fixtures/cli/note.ts"),
    "functions/samples/event.json": JSON.stringify(eventFor("shop")),
    "functions/samples/note.yaml": stringify(noteIn("shop")),
    "functions/node_modules/.keep": "",
    "certificates/tls.crt": cert,
    "certificates/tls.key": key,
    kubeconfig: stringify({
      "current-context": "here",
      contexts: [{ name: "here", context: { cluster: "here" } }],
      clusters: [{ name: "here", cluster: { server: `https://127.0.0.1:${port}` } }],
    }),
  });
  for (const link of ["app", "functions/node_modules/unmoor"]) symlinkSync(ROOT, join(root, link));
  const sink = `http://127.0.0.1:${port}`;
  const [, ...args] = line.split(" ").map((word) =>
    word
      .replace(/(?<=^|=)\//, `${root}/`)
      .replace("--host=0.0.0.0", "--host=127.0.0.1")
      .replace(/port=\d+/, "port=0")
      .replace(/^--sink=.*/, `--sink=${sink}/{function}`),
  );
  const env = { KUBECONFIG: join(root, "kubeconfig"), PORT: "0", K_SINK: sink };
  const child = new TestProcess(process.execPath, args, { cwd: join(root, "functions"), env });
  onTestFinished(() => child.stop());
  return child;
}

test.for([
  [`${APP} serve --help`, "Usage: unmoor serve"],
  [`${APP} manifests /functions/src/note.ts --target kubernetes --image unused`, "kind: Deployment"],
  [`${PROJECT} serve --help`, "Usage: unmoor serve"],
  [`${PROJECT} manifests /functions/src/note.ts --target kubernetes --image unused`, "kind: Deployment"],
  [`${PROJECT} invoke src/note.ts samples/event.json --state samples/note.yaml`, "create ConfigMap shop/memo-draft"],
])("a released build step or script still succeeds: %s", async ([line, output]) => {
  const { finished } = await startInImage(line);
  expect(await finished).toMatchObject({ code: 0, stdout: expect.stringContaining(output) });
});

const LISTENING = "--host=0.0.0.0 --metrics-port=9464";
const SENDERS = "--audience=unmoor.dev/unmoor-system --allow-sender=system:serviceaccount:unmoor-system:unmoor-watcher";
const WATCH = `watch /functions/src/note.ts cluster ${LISTENING} --port=8080 --leader-elect --lease=unmoor-system/unmoor-watcher`;

test.for([
  ["a function", `${APP} serve cluster ${LISTENING} --port=8080 ${SENDERS}`],
  ["a project's function on Knative", `${PROJECT} serve /functions/src/note.ts ${LISTENING} ${SENDERS}`],
  ["the watcher", `${APP} ${WATCH} --sink=http://{function}.unmoor-system.svc`],
  ["the watcher on Knative", `${PROJECT} ${WATCH} ${SENDERS}`],
  [
    "the webhook",
    `${APP} serve opentelemetry-collector ${LISTENING} --set=opentelemetry-collector.clusterRBAC=false --webhook-port=9443 --webhook-cert-dir=/certificates`,
  ],
])("the released arguments of %s still start it, and SIGTERM ends it cleanly", async ([, line]) => {
  const child = await startInImage(line);
  const [listener, metrics] = [await child.waitForLog("listening"), await child.waitForLog("serving metrics")];
  expect([(await fetch(`${listener.url}/healthz`)).status, (await fetch(metrics.url)).status]).toEqual([200, 200]);
  expect(child.stderr.includes("serving the webhook")).toBe(line.includes("--webhook-port"));
  expect((await child.kill("SIGTERM")).code).toBe(0);
});
