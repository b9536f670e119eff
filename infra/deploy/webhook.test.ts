import { expect, test } from "vitest";
import pool from "../../test/fixtures/admission/pool.ts";
import { hostOf, webhookConfiguration } from "./webhook.ts";

test("the name of a Service becomes a reference to it", () => {
  const url = new URL("https://hooks.unmoor.svc.cluster.local/");
  const service = { name: "hooks", namespace: "unmoor", port: 443, path: "/validate/pool" };
  expect(webhookConfiguration(pool, "pools", url)).toMatchObject({
    webhooks: Array(2).fill({ clientConfig: { service } }),
  });
  expect(hostOf(url)).toBe("hooks.unmoor.svc");
});

test.each([
  ["validate", "Ignore"],
  ["warnOnDelete", "Fail"],
])("without %s there is one webhook, whose failure policy is %s", (hook, failurePolicy) => {
  const configuration = webhookConfiguration({ ...pool, [hook]: undefined }, "pools", new URL("https://a.example"));
  expect(configuration).toMatchObject({ webhooks: [{ failurePolicy }] });
});
