/**
 * The validating admission webhook, which runs a function's `validate` and `warnOnDelete` for the API server.
 *
 * Start at review.ts, which decides one AdmissionReview. app.ts adds its route to the host's base app.
 */
export { createAdmissionApp, hasAdmissionHook } from "./app.ts";
