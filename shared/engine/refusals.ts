// What the API server means when it finds an object invalid. It names the fields at fault, and has only words for why.
import { hasStatus, type StatusDetails } from "../kube/errors.ts";

type Cause = NonNullable<StatusDetails["causes"]>[number];

/** The fields at fault, as paths. There are none unless validation refused the write, as opposed to an admission policy. */
export function invalidFields(error: unknown): string[][] {
  const causes = causesOf(error);
  return causes.every(({ field }) => field)
    ? causes.map(({ field = "" }) => field.split(/[.[\]]+/).filter(Boolean))
    : [];
}

/** Whether nothing is wrong but that another object has a port or an address which this one asks for. */
export function isAllocated(error: unknown): boolean {
  return saysOfAll(error, /already allocated/);
}

/** Other rules about a change, such as that a claim may not shrink, are no reason to delete the object. */
export function soundsImmutable(error: unknown): boolean {
  return saysOfAll(
    error,
    /immutable|(may |can ?)not (be )?(change|updated|modified)|updates to .* forbidden|self == oldSelf/i,
  );
}

function saysOfAll(error: unknown, words: RegExp): boolean {
  const causes = causesOf(error);
  return causes.length > 0 && causes.every(({ message = "" }) => words.test(message));
}

function causesOf(error: unknown): Cause[] {
  return hasStatus(error, 422) ? (error.details.causes ?? []) : [];
}
