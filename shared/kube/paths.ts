import type { ApiResource } from "./discovery.ts";

/** The API server's own rule for a name in a path. */
export function isPathSegment(text: string): boolean {
  return text !== "" && text !== "." && text !== ".." && !/[/%\p{Cs}]/u.test(text);
}

function segment(text: string): string {
  if (!isPathSegment(text)) throw new Error(`${JSON.stringify(text)} cannot be a Kubernetes name`);
  return encodeURIComponent(text);
}

export function groupPath(group: string, version?: string): string {
  return `${group ? `/apis/${segment(group)}` : "/api"}${version === undefined ? "" : `/${segment(version)}`}`;
}

/** Without a namespace, a namespaced kind's objects in all of them. */
export function collectionPath(resource: ApiResource, namespace?: string): string {
  const scope = resource.namespaced && namespace !== undefined ? `/namespaces/${segment(namespace)}` : "";
  return `${groupPath(resource.group, resource.version)}${scope}/${segment(resource.plural)}`;
}

export function objectPath(resource: ApiResource, { namespace, name }: { namespace?: string; name: string }): string {
  if (resource.namespaced && !namespace) throw new Error(`${resource.kind} ${name} needs a namespace`);
  return `${collectionPath(resource, namespace)}/${segment(name)}`;
}
