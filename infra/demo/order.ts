import { describeRef, kindOf, type ObjectRef } from "../../shared/kube/objects.ts";
import type { AuditEntry } from "../local/audit.ts";

/** Two positions in one of the API server's records. */
export interface Ending {
  /** When its deletion began. */
  deleted?: number;
  gone?: number;
}

export interface Member extends ObjectRef {
  plural: string;
}

export interface ExpectedStage {
  name: string;
  members: Member[];
}

export interface Span {
  name: string;
  count: number;
  firstDeleted: number;
  lastGone: number;
}

const WRITES = ["update", "patch", "delete"];

/** For an object that is known to be absent now, the last accepted write is the one that removed it. */
export function endingInAudit(entries: readonly AuditEntry[], member: Member): Ending {
  const writes = entries.filter(
    ({ verb, code, group, resource, namespace, name }) =>
      WRITES.includes(verb) &&
      code < 300 &&
      group === kindOf(member).group &&
      resource === member.plural &&
      namespace === member.namespace &&
      name === member.name,
  );
  return { deleted: writes.find(({ verb }) => verb === "delete")?.sequence, gone: writes.at(-1)?.sequence };
}

/** Throws unless every member of each stage was gone before any member of the next was deleted. */
export function checkOrder(stages: readonly ExpectedStage[], endingOf: (member: Member) => Ending): Span[] {
  const spans = stages.map(({ name, members }): Span => {
    if (members.length === 0) throw new Error(`the stage ${name} had no objects, so its order proves nothing`);
    const endings = members.map((member) => {
      const { deleted, gone } = endingOf(member);
      if (deleted !== undefined && gone !== undefined) return { deleted, gone };
      throw new Error(`the API server has no record of the deletion of ${describeRef(member)}`);
    });
    const firstDeleted = Math.min(...endings.map(({ deleted }) => deleted));
    return { name, count: members.length, firstDeleted, lastGone: Math.max(...endings.map(({ gone }) => gone)) };
  });
  for (const [index, span] of spans.entries()) {
    const before = spans[index - 1];
    if (before && span.firstDeleted <= before.lastGone) {
      throw new Error(
        `out of order: ${span.name} was deleted at ${span.firstDeleted}, but ${before.name} was there until ${before.lastGone}`,
      );
    }
  }
  return spans;
}
