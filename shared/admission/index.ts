/**
 * The validating admission webhook, which runs a function's `validate` and `warnOnDelete` for the API server.
 *
 * Start at review.ts, which decides one AdmissionReview. app.ts adds its route to the host's base app, and key-pair.ts
 * keeps the TLS certificate current.
 */
export { createAdmissionApp, hasAdmissionHook } from "./app.ts";
export { expiresSoon, followKeyPair, readKeyPair } from "./key-pair.ts";
