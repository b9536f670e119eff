import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { requireConsent } from "./dialogue.ts";

function answer(text: string, isTTY = true) {
  const output = new PassThrough({ encoding: "utf8" });
  return { consent: requireConsent(Object.assign(new PassThrough().end(text), { isTTY }), output), output };
}

test.each(["y\n", "yes\n", " Y \r\n"])("the answer %j is consent", async (text) => {
  const { consent, output } = answer(text);
  await consent;
  expect(output.read()).toBe("Go ahead? [y/N] ");
});

test.each(["\n", "", "n\n", "yes please\n", "no\nyes\n"])("the answer %j is no consent", async (text) => {
  await expect(answer(text).consent).rejects.toThrow("the answer was not yes");
});

test("a yes through a pipe is no consent", async () => {
  await expect(answer("yes\n", false).consent).rejects.toThrow("give --yes");
});
