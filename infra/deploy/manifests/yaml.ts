import { stringify } from "yaml";
import type { Manifest } from "../../../shared/kube/objects.ts";

/** Quotes each string that YAML 1.1 or 1.2 takes for another type, as kubectl would `yes`, `0644` or `0o644`. */
export function toYaml(manifests: readonly Manifest[]): string {
  return manifests.map((manifest) => stringify(manifest, { compat: "yaml-1.1", lineWidth: 0 })).join("---\n");
}
