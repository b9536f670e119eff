import { EventError } from "../events/codec.ts";
import { isUnavailable } from "../kube/errors.ts";

export type ErrorStatus = 400 | 403 | 404 | 405 | 413 | 500 | 503;

/** A request that cannot be carried out, with the HTTP status that says so. */
export class RequestError extends Error {
  override readonly name = "RequestError";
  readonly status: ErrorStatus;

  constructor(status: ErrorStatus, message: string) {
    super(message);
    this.status = status;
  }
}

export function statusOf(error: unknown): ErrorStatus {
  if (error instanceof RequestError) return error.status;
  if (error instanceof EventError) return 400;
  return isUnavailable(error) ? 503 : 500;
}
