import { children, defineFunction, kinds, stage, z } from "unmoor";
import { until } from "../../infra/testing/wait.ts";
import { startWatcher } from "../../infra/watcher/index.ts";
import { handleTrigger } from "../../shared/host/dispatch.ts";
import { connect } from "../../shared/kube/client.ts";
import { createLogger } from "../../shared/log.ts";
import { printedAccounts, printedRuntime } from "./accounts.ts";
import { recordInto } from "./event-recorder.ts";
import { startProxy } from "./proxy.ts";

export function configMap(namespace, name, message = "", labels = undefined) {
  return { apiVersion: "v1", kind: "ConfigMap", metadata: { namespace, name, labels }, data: { message } };
}

/** A watcher sees the whole cluster, so each test has a kind of its own, in a group of its own. */
export function noteFunction(topic, { message = (note) => note.spec.message, ...options } = {}) {
  return defineFunction({
    name: topic,
    resource: {
      group: `${topic}.example.dev`,
      version: "v1",
      kind: "Note",
      spec: z.object({ message: z.string() }),
      status: z.object({}),
    },
    owns: [kinds.ConfigMap],
    async reconcile(note, context) {
      const { namespace, name } = note.metadata;
      const text = await message(note, context);
      return { children: ["worker", "control"].map((part) => configMap(namespace, `${name}-${part}`, text)) };
    },
    teardown: ({ metadata: { name } }) =>
      ["worker", "control"].map((part) => stage(part, children(kinds.ConfigMap, [`${name}-${part}`]))),
    ...options,
  });
}

/** A namespace, and a watcher that reaches the API server through a proxy. The function reaches it directly. */
export async function watcherScene(cluster, fn, { onTestFinished }) {
  const namespace = await cluster.namespace(fn.name);
  const proxy = await startProxy(cluster.plane, undefined, (await printedAccounts(cluster, fn)).watcher.identity);
  const client = await connect({ kubeconfig: proxy.kubeconfig });
  const runtime = await printedRuntime(cluster, fn);
  const logs = [];
  const events = [];
  const watchers = [];
  const log = createLogger({ format: "json", stream: { write: (line) => logs.push(JSON.parse(line)) } });
  const note = (name, message = "one") => ({
    apiVersion: `${fn.resource.group}/v1`,
    kind: "Note",
    metadata: { namespace, name },
    spec: { message },
  });
  const handle = (trigger) => handleTrigger([fn], trigger, runtime);
  onTestFinished(async () => {
    await Promise.all(watchers.map((watcher) => watcher.stop()));
    client.close();
    await proxy.close();
  });

  const scene = {
    ...{ namespace, proxy, runtime, logs, events, note, handle },
    async start(options = {}) {
      const instrument = recordInto(events);
      const watcher = startWatcher({ client, functions: [fn], deliver: handle, log, instrument, ...options });
      watchers.push(watcher);
      await watcher.ready;
      return watcher;
    },
    logged: (pattern) => logs.filter(({ message }) => pattern.test(message)),
    /** What was sent for the note, as `resource.changed` or `teardown.stage.completed worker`. */
    triggers: (name) =>
      events
        .filter(({ data }) => data.name === name && data.hints)
        .map(({ type, data }) => [type.replace("dev.unmoor.", ""), data.stage].filter(Boolean).join(" ")),
    /** Waits until the note's worker has this message. */
    shows: (name, message = "one") =>
      cluster.waitFor(configMap(namespace, `${name}-worker`), ({ data }) => data.message === message),
    async create(name) {
      await cluster.create(note(name));
      await cluster.waitFor(note(name), ({ status }) => status?.conditions?.some(({ status }) => status === "True"));
    },
    /** Watches keep their order, so once a new note and a repair have come through, so has all before them. */
    async drain() {
      const name = `marker-${events.length}`;
      await scene.create(name);
      await cluster.patch(configMap(namespace, `${name}-worker`), { data: { message: "edited" } });
      await cluster.waitFor(configMap(namespace, `${name}-worker`), ({ data }) => data.message !== "edited");
      await until("the watcher to be idle", () => watchers.at(-1).isIdle());
    },
  };
  return scene;
}
