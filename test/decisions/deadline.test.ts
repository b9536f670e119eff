import { stage } from "unmoor";
import { afterEach, beforeEach, expect, vi } from "vitest";
import { configMap, deleted, menu, outside, settled, shop, shopWith, table } from "./rig/index.ts";

let elapsed = 0;
const taking = (seconds) => () => {
  elapsed += seconds * 1000;
};
beforeEach(() => void vi.spyOn(performance, "now").mockImplementation(() => elapsed));
afterEach(() => void vi.restoreAllMocks());

const slowCleanup = () => {
  taking(290)();
  outside("deregister");
};

table([
  {
    name: "a pass that is out of time starts nothing more, and says so",
    fn: shopWith([menu, configMap("prices", { soup: "3" })]),
    meanwhile: { "create ConfigMap menu": taking(91) },
    steps: `
      patch Shop corner (inventory): children=[ConfigMap menu, ConfigMap prices]; +inventory
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
    data: { message: expect.stringContaining("the pass did not finish within 90 s") },
  },
  {
    name: "a pass that is out of time still stores what a call returned",
    fn: shop({
      reconcile: async (_shop, { call }) => ({
        status: { visitors: await call("count", () => outside("count", 7)) },
        children: [menu, configMap("prices", { soup: "3" })],
      }),
    }),
    given: [settled({ fn: shopWith([menu, configMap("prices", { soup: "2" })]) }), deleted("ConfigMap menu")],
    meanwhile: { "create ConfigMap menu": taking(91) },
    steps: `
      call count
      create ConfigMap menu (child): +controller corner-1; data.soup=leek; mark shop.corner-1=[child]
      status Shop corner (report): status.visitors=7
      status Shop corner (report): Ready=False/ReconcileError
      event Warning ReconcileError on Shop corner`,
    reply: "reconcile.failed, ReconcileError",
  },
  {
    name: "a cleanup may use a timeout that is longer than a pass's, and its success counts",
    fn: shop({ teardown: () => [stage("deregister", slowCleanup, { timeoutSeconds: 300 })] }),
    given: [settled(), deleted("Shop corner")],
    meanwhile: { "get Shop corner": taking(80) },
    steps: `
      call deregister
      patch Shop corner (teardown is over): -finalizer shop`,
    reply: "teardown.completed",
  },
]);
