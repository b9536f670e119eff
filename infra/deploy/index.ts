// This folder holds what unmoor puts into a cluster. Start with install.ts, which is behind `unmoor install`: it applies
// CRDs (install-crds.ts), the hold policy (hold-policy.ts, hold-rules.ts, hold-proof.ts) and webhooks (install-webhooks.ts,
// webhook.ts, conversion.ts, certificates.ts), each through put.ts, and points out other operators' webhooks (takeover.ts).
// manifests/ prints a whole deployment. The Containerfile, kustomize/, monitoring/ and policies/ are for users to build or apply.
export { type Certificates, ensureCertificates, expiresSoon } from "./certificates.ts";
export { canConvert, withConversion } from "./conversion.ts";
export { holdPolicy, holdPolicyFault, holdPolicyWarning } from "./hold-policy.ts";
export { proveHold } from "./hold-proof.ts";
export { install, installWithCertificates } from "./install.ts";
export { FIELD_MANAGER, INSTALLED_LABEL } from "./put.ts";
export { registeredUrls } from "./registered.ts";
export { defaultCertDir, hostOf, portOf, serviceOf, type WebhookAddress } from "./webhook.ts";
