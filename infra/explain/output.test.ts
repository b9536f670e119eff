import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { quote } from "../../shared/shell.ts";
import { printable } from "../../shared/text.ts";
import { duration } from "./labels.ts";
import { renderMermaid } from "./mermaid.ts";
import { renderText } from "./text.ts";

const awkward = fc.string({ unit: fc.constantFrom(..."a7 '\"\\$`!;&|<>()[]{}*?~#=%-é\n\t\u001b\u009b\u202e😀") });

function saying(text) {
  const object = { apiVersion: "v1", kind: "Role", name: text };
  const children = [{ type: "finalizer", name: text, detail: text, cause: 1, children: [] }];
  return {
    ...{ version: 1, object, state: "deleting", observedAt: "2030-01-01T00:00:00Z" },
    tree: { type: "object", name: text, object, children },
    causes: [{ id: 1, code: "Unknown", summary: text, objects: [object], steps: [{ description: text, leaks: text }] }],
    stays: [{ object, reason: text }],
    warnings: [text],
    unknown: [{ what: text, reason: text }],
  };
}

describe("the output of explain", () => {
  it("quotes any word so that a shell reads it back exactly, and a terminal is sent nothing odd", () => {
    const words = fc.sample(awkward, { seed: 1, numRuns: 500 });
    const line = words.map(quote).join(" ");
    expect(printable(line)).toBe(line);
    const read = execFileSync("bash", ["-c", `printf '%s\\0' ${line}`], { encoding: "utf8" });
    expect(read.split("\0").slice(0, -1)).toEqual(words);
  });

  it("lets no text from a cluster drive a terminal or leave a Mermaid label", () => {
    const property = fc.property(awkward, (text) => {
      for (const line of renderText(saying(text))) expect(line).toBe(printable(line));
      for (const line of renderMermaid(saying(text)).filter((each) => each.includes("["))) {
        expect(line).toMatch(/^[\w .-]+\["([^"<>`#;:\\[\]\p{Cc}]|#\d+;)*"\](:::cause)?$/u);
      }
    });
    fc.assert(property, { seed: 1 });
  });

  it.for([
    [-5, "0s"],
    [59.9, "59s"],
    [252, "4m12s"],
    [3605, "1h"],
    [90_060, "1d1h"],
  ])("writes %d seconds as %s", ([seconds, text]) => {
    expect(duration(seconds * 1000)).toBe(text);
  });
});
