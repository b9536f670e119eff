import { stringify } from "yaml";
import type { Manifest } from "../../../shared/kube/objects.ts";

/** kubectl reads `yes`, `0644` and `0o644` as other than text, so whatever either YAML version would is quoted. */
export function toYaml(manifests: readonly Manifest[]): string {
  return manifests.map((manifest) => stringify(manifest, { compat: "yaml-1.1", lineWidth: 0 })).join("---\n");
}
