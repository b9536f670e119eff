import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Manifest } from "../../shared/kube/objects.ts";
import { parseManifests, readManifests } from "../../shared/manifests/index.ts";

/** UNMOOR_UPSTREAM names a folder with PROJECT/crds/ and PROJECT/samples/ for each upstream project. */
export function upstreamPath(...parts: string[]): string {
  const folder = process.env.UNMOOR_UPSTREAM;
  if (!folder) throw new Error("set UNMOOR_UPSTREAM to a folder that holds PROJECT/crds/ and PROJECT/samples/");
  const path = resolve(folder, ...parts);
  if (!existsSync(path)) throw new Error(`UNMOOR_UPSTREAM is ${folder}, but that has no ${join(...parts)}`);
  return path;
}

export function upstreamCrds(project: string): Promise<Manifest[]> {
  return readManifests([upstreamPath(project, "crds")]);
}

/** A sample moved into `namespace`, with its shell-style variables filled in. */
export function upstreamSample(
  project: string,
  file: string,
  namespace: string,
  variables: Record<string, string> = {},
): Manifest[] {
  const path = upstreamPath(project, "samples", file);
  const text = readFileSync(path, "utf8").replace(/\$\{(\w+)(?::[-=]([^}]*))?\}/g, (_, name, fallback) => {
    const value = variables[name] ?? fallback;
    if (value === undefined) throw new Error(`${file} needs a value for ${name}`);
    return value;
  });
  return parseManifests(text, path).map((manifest) => ({ ...manifest, metadata: { ...manifest.metadata, namespace } }));
}

export function withLabels(crd: Manifest, labels: Record<string, string>): Manifest {
  return { ...crd, metadata: { ...crd.metadata, labels: { ...crd.metadata.labels, ...labels } } };
}

/** Without its conversion webhook, an older version keeps its fields only if it is the one stored. */
export function withOnlyVersion(crd: Manifest, version: string): Manifest {
  const versions = crd.spec.versions.filter(({ name }) => name === version).map((one) => ({ ...one, storage: true }));
  return { ...crd, spec: { ...crd.spec, versions } };
}
