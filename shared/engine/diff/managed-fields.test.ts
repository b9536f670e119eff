import { describe, expect, it } from "vitest";
import { driftedFields } from "./managed-fields.ts";

const head = { apiVersion: "v1", kind: "Thing", metadata: { name: "x" } };
const tcp = 'k:{"port":53,"protocol":"TCP"}';
const udp = 'k:{"port":53,"protocol":"UDP"}';
const port = { ".": {}, "f:port": {} };

describe("driftedFields", () => {
  it.each([
    ["a value that a webhook rewrote", { image: "a" }, { "f:image": {} }, { image: "mirror/a" }, []],
    ["a value that somebody took", { image: "a", b: 1 }, { "f:b": {} }, { image: "c", b: 1 }, ["spec.image"]],
    ["a map whose only key was taken", { map: { a: "1" }, b: 1 }, { "f:b": {} }, { b: 1 }, ["spec.map.a"]],
    ["a free-form map that was emptied", { map: { a: "1" } }, { "f:map": {} }, { map: {} }, ["spec.map.a"]],
    ["an atomic list that admission extended", { list: [1] }, { "f:list": {} }, { list: [1, 2] }, []],
    ["an item whose key was defaulted", { ports: [{ port: 53 }] }, { "f:ports": { [tcp]: port } }, {}, []],
    ["an item that is gone", { ports: [{ port: 53 }] }, { "f:ports": { [udp]: port } }, {}, ["spec.ports[0].port"]],
    ["a set that lost a value", { set: ["a", "b"] }, { "f:set": { 'v:"a"': {} } }, { set: ["a"] }, ["spec.set[1]"]],
    [
      "an atomic map that the server normalised",
      { ref: { unit: "1000m", group: "" } },
      { "f:ref": {} },
      { ref: { unit: "1" } },
      [],
    ],
    ["empty values", { a: {}, b: [], c: null, d: 1 }, { "f:d": {} }, { d: 1 }, []],
  ])("judges %s", (_name, wanted, owned, spec, expected) => {
    const managedFields = [{ manager: "us", operation: "Apply", fieldsV1: { "f:spec": owned } }];
    const live = { ...head, metadata: { name: "x", managedFields }, spec };
    expect(driftedFields({ ...head, spec: wanted }, live, "us")).toEqual(expected);
  });

  it("compares values where the server keeps no managed fields", () => {
    const live = { ...head, spec: { a: 1, b: 3, defaulted: true } };
    expect(driftedFields({ ...head, spec: { a: 1, b: 2 } }, live, "us")).toEqual(["spec.b"]);
  });
});
