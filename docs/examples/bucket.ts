// Keeps a bucket in a store outside the cluster, whose HTTP API is at STORE_URL.
import { defineFunction, stage, waiting, z } from "unmoor";

async function request(method: string, uid: string, signal: AbortSignal, body?: unknown): Promise<number> {
  if (!process.env.STORE_URL) throw new Error("STORE_URL is not set");
  // Named by uid: a repeat finds the same bucket, and a later object of the same name does not.
  const response = await fetch(`${process.env.STORE_URL}/buckets/${uid}`, {
    method,
    signal,
    body: JSON.stringify(body),
  });
  await response.body?.cancel();
  if (response.ok || (method === "DELETE" && response.status === 404)) return response.status;
  throw new Error(`the store answered ${method} with ${response.status}`);
}

export default defineFunction({
  resource: {
    group: "example.dev",
    version: "v1",
    kind: "Bucket",
    spec: z.object({ quotaGiB: z.int().min(1) }),
    status: z.object({ id: z.string() }),
  },
  async reconcile({ metadata: { uid }, spec }, { call }) {
    // The finalizer is in place before the call is made, so no bucket can be left behind.
    await call("put the bucket", (signal) => request("PUT", uid, signal, spec));
    // Nothing in the cluster tells of a change in the store, so look again now and then.
    return { status: { id: uid }, requeueAfterSeconds: 300 };
  },
  teardown: ({ metadata: { uid } }) => [
    stage("bucket", async ({ signal }) => {
      const status = await request("DELETE", uid, signal);
      return status === 202 ? waiting("the store is emptying the bucket", 2) : undefined;
    }),
  ],
});
