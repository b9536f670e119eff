import { defineDeriver } from "unmoor";
import { derive } from "./derive.ts";
import { specSchema } from "./schema.ts";

/** Adds an ordered teardown to objects that something else manages. Each policy is a function of its own. */
export default defineDeriver({
  name: "teardown-policy",
  resource: { group: "unmoor.dev", version: "v1alpha1", kind: "TeardownPolicy", shortNames: ["tdp"], spec: specSchema },
  derive: ({ spec }) => derive(spec),
});
