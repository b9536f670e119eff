import { isRecord } from "../json.ts";
import { type KindRef, kindKey } from "./objects.ts";

export interface StatusDetails {
  name?: string;
  kind?: string;
  causes?: { reason?: string; message?: string; field?: string }[];
}

/** The API server answered with an error status. */
export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly status: number;
  readonly reason: string;
  readonly details: StatusDetails;
  /** The server's own words. */
  readonly said: string;

  /** `body` is a Kubernetes Status, or whatever a proxy sent in its place. */
  constructor(status: number, step: string, body?: unknown) {
    const fields = isRecord(body) ? body : {};
    const said = typeof body === "string" ? body.trim().slice(0, 200) : fields.message;
    const words = String(said || `HTTP ${status}`);
    super(`${step}: ${words}`);
    this.said = words;
    this.status = status;
    this.reason = typeof fields.reason === "string" ? fields.reason : "";
    this.details = isRecord(fields.details) ? fields.details : {};
  }
}

/**
 * No usable answer came: refused, reset, timed out, no credentials, or not what was asked for. A write may have happened
 * all the same.
 */
export class UnreachableError extends Error {
  override readonly name = "UnreachableError";
}

/**
 * A 404 without a Kubernetes Status. The API server answers so for a kind that it does not serve, but so does a gateway
 * that has lost its route, so this proves nothing.
 */
export class PlainNotFoundError extends UnreachableError {}

/** The cluster does not serve a kind. This is no 404, so that a caller never mistakes it for an absent object. */
export class KindNotServedError extends Error {
  override readonly name = "KindNotServedError";

  constructor(kind: KindRef) {
    const version = kind.version ? ` in version ${kind.version}` : "";
    super(`the cluster does not serve ${kindKey(kind)}${version}; is its CustomResourceDefinition installed?`);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** A handler for `catch` that gives undefined for these statuses, and rethrows anything else. */
export function ignoreStatus(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
  };
}

/** A 404 that names no object. The kind or its version may have gone, which only discovery can tell. */
export function isUnknownPath(error: unknown): boolean {
  return error instanceof PlainNotFoundError || (hasStatus(error, 404) && !error.details.name);
}

/** Rethrows an error from which no absence follows. A 404 becomes an UnreachableError, so that no caller infers one. */
export function rethrowUnproved(error: unknown): never {
  throw hasStatus(error, 404) ? new UnreachableError(error.message, { cause: error }) : error;
}

/** The API server is down or not ready, as opposed to refusing one request. */
export function isUnavailable(error: unknown): boolean {
  return error instanceof UnreachableError || hasStatus(error, 502, 503, 504);
}
