import { spawnSync } from "node:child_process";
import { request } from "node:http";
import { encodeEvent } from "../../shared/events/codec.ts";
import { EventType } from "../../shared/events/protocol.ts";
import { refTo } from "../../shared/kube/objects.ts";
import { Arena } from "./arena.ts";

/** From starting `serve` to its first reply, for a settled Widget, against starting a Node that does nothing. */
export function coldStart(rounds: number) {
  return Arena.with(async (arena) => {
    const data = refTo(await arena.create("cold"));
    const { headers, body } = encodeEvent({ id: "1", source: "/bench", type: EventType.resourceChanged, data });
    const samples = [];
    // The first round settles the Widget and compiles the module, as building an image would.
    for (let round = 0; round <= rounds; round++) {
      let started = performance.now();
      spawnSync(process.execPath, ["-e", "0"]);
      const bare = performance.now() - started;
      started = performance.now();
      const { url } = await arena.start("serve", "--port", "0");
      const type = await new Promise((resolve, reject) => {
        request(url, { method: "POST", headers }, (response) => resolve(response.resume().headers["ce-type"]))
          .on("error", reject)
          .end(body);
      });
      if (type !== EventType.reconcileCompleted) throw new Error(`the first reply was ${type}`);
      if (round > 0) samples.push({ bare, cold: performance.now() - started });
      await arena.stopProcesses();
    }
    return samples;
  });
}
