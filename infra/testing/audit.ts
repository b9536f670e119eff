import { type AuditEntry, type ControlPlane, isUnmoor } from "../local/index.ts";

export const GARBAGE_COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector";
export const NAMESPACE_CONTROLLER = "system:serviceaccount:kube-system:namespace-controller";

export interface AuditFilter {
  /** Only requests after the one with this `sequence`. */
  since?: number;
  namespace?: string;
  /** `unmoor` also stands for the ServiceAccounts of `printedRights`. */
  user?: string;
  /** A plural. */
  resource?: string;
}

const WRITES = ["create", "update", "patch", "delete", "deletecollection"];

/** A point in the log, to pass as `since`. */
export async function mark(plane: ControlPlane): Promise<number> {
  return (await plane.audit()).at(-1)?.sequence ?? 0;
}

/** Everybody's requests, unless the filter names a user. */
export async function requests(plane: ControlPlane, filter: AuditFilter = {}): Promise<AuditEntry[]> {
  const fields = (["namespace", "user", "resource"] as const).filter((field) => filter[field] !== undefined);
  const matches = (entry: AuditEntry, field: (typeof fields)[number]): boolean =>
    field === "user" && filter.user === "unmoor" ? isUnmoor(entry.user) : entry[field] === filter[field];
  return (await plane.audit()).filter(
    (entry) => entry.sequence > (filter.since ?? 0) && fields.every((field) => matches(entry, field)),
  );
}

/** Write requests by `unmoor`, or the filter's user. Refused ones, dry runs and Events count too. */
export async function writes(plane: ControlPlane, filter: AuditFilter = {}): Promise<AuditEntry[]> {
  return (await requests(plane, { user: "unmoor", ...filter })).filter(({ verb }) => WRITES.includes(verb));
}

/** `deployments/web` for each object, in the order in which a delete of it was first accepted, from anybody. */
export async function deleteOrder(plane: ControlPlane, filter: AuditFilter = {}): Promise<string[]> {
  const accepted = (await requests(plane, filter)).filter(({ verb, code }) => verb === "delete" && code < 300);
  return [...new Set(accepted.map(({ resource, name }) => `${resource}/${name}`))];
}

/** `patch deployments/web/status 200`, for assertions that read well when they fail. */
export function describeRequest({ verb, resource, name, subresource, uri, code }: AuditEntry): string {
  return `${verb} ${[resource, name, subresource].filter(Boolean).join("/") || uri} ${code}`;
}
