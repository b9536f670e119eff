import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { encodeEvent } from "../../shared/events/index.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { refTo } from "../../shared/kube/objects.ts";
import { Arena, CLI, NAMESPACE, WIDGET } from "./arena.ts";

/** As in the output of `unmoor manifests`: with metrics, and with a review of the sender's token. */
const DEPLOYED = ["--port=0", "--metrics-port=0", `--allow-sender=system:serviceaccount:${NAMESPACE}:watcher`];

/** From starting `serve` to its first reply, for a settled Widget, against starting a Node that does nothing. */
export function coldStart(rounds: number) {
  return Arena.with(async (arena) => {
    const data = refTo(await arena.create("cold"));
    const event = encodeEvent({ id: "1", source: "/bench", type: EventType.resourceChanged, data });
    const headers = { ...event.headers, authorization: `Bearer ${await watcherToken(arena)}` };
    const measure = async () => {
      let started = performance.now();
      spawnSync(process.execPath, ["-e", "0"]);
      const bare = performance.now() - started;
      started = performance.now();
      const { url } = await arena.start("serve", ...DEPLOYED);
      const type = await new Promise((resolve, reject) => {
        request(url, { method: "POST", headers }, (response) => resolve(response.resume().headers["ce-type"]))
          .on("error", reject)
          .end(event.body);
      });
      const cold = performance.now() - started;
      if (type !== EventType.reconcileCompleted) throw new Error(`the first reply was ${type}`);
      await arena.stopProcesses();
      return { bare, cold };
    };
    // Settles the Widget.
    await measure();
    const samples = [];
    await withCacheOfImage(async () => {
      while (samples.length < rounds) samples.push(await measure());
    });
    return samples;
  });
}

async function watcherToken({ plane: { client } }: Arena): Promise<string> {
  await client.create({
    apiVersion: "v1",
    kind: "ServiceAccount",
    metadata: { namespace: NAMESPACE, name: "watcher" },
  });
  const path = `/api/v1/namespaces/${NAMESPACE}/serviceaccounts/watcher/token`;
  const body = { spec: { audiences: ["unmoor"] } };
  return (await client.transport.request({ method: "POST", path, body })).status.token;
}

/** Fills Node's compile cache as the container file and docs/deploy.md do. Node 20 has no such cache. */
async function withCacheOfImage(work: () => Promise<void>): Promise<void> {
  const { env } = process;
  const cache = mkdtempSync(join(tmpdir(), "unmoor-bench-"));
  process.env = { ...env, NODE_COMPILE_CACHE: cache };
  try {
    execFileSync(process.execPath, [CLI, "serve", "--help"]);
    execFileSync(process.execPath, [CLI, "manifests", WIDGET, "--target=kubernetes", "--image=unused"]);
    await work();
  } finally {
    process.env = env;
    rmSync(cache, { recursive: true });
  }
}
