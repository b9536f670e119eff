/** Replaces parts of a function that compiles. */
interface Case {
  owns?: string;
  reconcile?: string;
  rest?: string;
  /** Statements that use it as `fn`. */
  after?: string;
  /** Part of the compiler's message. Without it, the case must compile. */
  error?: string;
}

const child = (manifest: string) => `() => ({ children: [${manifest}] })`;
const CONFIG = 'apiVersion: "v1", kind: "ConfigMap", metadata: { name: "a" }';
const WEB = 'apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "a" }';
const NEEDS = 'needs: () => ({ key: need(kinds.Secret, "key") }),';
const EVENT = 'events: { "com.example.pushed": { data: z.object({ image: z.string() }),';
const ALSO =
  "settings: z.object({ on: z.boolean().default(false) }), alsoOwns: ({ on }) => (on ? [kinds.ConfigMap] : []),";
const WIDGET = '[kind<{ spec: { size: number } }, "Widget">("example.dev/v1", "Widget")]';
const widget = (spec: string) =>
  child(`{ apiVersion: "example.dev/v1", kind: "Widget", metadata: { name: "a" }, spec: ${spec} }`);

export const cases: Record<string, Case> = {
  "typed-children": {
    reconcile: `async (app, { read }) => {
      const config = await read(kinds.ConfigMap, app.spec.image);
      if (!config) return { requeueAfterSeconds: 5 };
      return {
        children: [
          { ${CONFIG}, data: config.data },
          ...(app.spec.size > 0 ? [child({ ${WEB}, spec: { strategy: { rollingUpdate: { maxSurge: "10%" } } } }, { replace: true })] : []),
        ],
        status: (live) => ({ ready: live(kinds.Deployment, "a")?.status?.readyReplicas ?? 0 }),
        conditions: (_, failures) => [{ type: "Fine", status: failures.length ? "False" : "True", reason: "Seen" }],
        keep: (old) => old.metadata.name === "b",
      };
    }`,
  },
  "list-in-status": { reconcile: 'async () => ({ status: { ready: 1, hosts: ["a"], extras: { a: [1] } } })' },
  "generic-manifests": { reconcile: child("anyManifest, child(anyManifest, {}), ...[anyManifest]") },
  "owned-by-setting": {
    owns: "[kinds.Secret]",
    reconcile: `(app) => ({ children: [{ ${CONFIG}, data: { image: app.spec.image } }] })`,
    rest: ALSO,
  },
  "owned-by-setting-without-parameter": { owns: "[kinds.Secret]", reconcile: child(`{ ${CONFIG} }`), rest: ALSO },
  "untyped-kind": { owns: '[kind("example.dev/v1", "Widget")]', reconcile: widget("{ anything: 1 }") },
  "whole-group": { owns: '[apiGroup("example.dev")]', reconcile: widget("{}") },
  "typed-kind": { owns: WIDGET, reconcile: widget("{ size: 1 }") },
  namesake: {
    owns: '[kinds.Service, kind("serving.knative.dev/v1", "Service")]',
    reconcile: child(
      '{ apiVersion: "serving.knative.dev/v1", kind: "Service", metadata: { name: "a" }, spec: { template: {} } }',
    ),
  },
  "once-and-gates": {
    owns: "[kinds.Job, kinds.Deployment]",
    reconcile: `async (app, { once }) => {
      const id: string = await once("id", async ({ key }) => key);
      const first = child({ apiVersion: "batch/v1", kind: "Job", metadata: { name: id } }, { ready: (live) => live.status?.succeeded === 1 });
      return { children: [first, child({ ${WEB} }, { after: [first], retain: true })] };
    }`,
    rest: 'teardown: (_app, _inputs, { results }) => [stage("a", () => encodeURI(results.id))]',
  },
  "result-may-be-missing": {
    rest: `lookUp: { id: async (_, { key }) => key },
      teardown: (_app, _inputs, { results }) => [stage("a", () => results.id.length)]`,
    error: "possibly 'undefined'",
  },
  "input-by-setting": {
    rest: `settings: z.object({ home: z.string().default("") }),
      needs: (_app, { settings }) => ({ key: need(kinds.Secret, "key", { namespace: settings.home }) }),
      teardown: (_, { key }) => [stage("a", () => key?.data?.token)]`,
  },
  "hooks-called-by-hand": {
    after: `declare const basic: import("unmoor").ReadContext;
      declare const app: import("unmoor").StoredParent<unknown, unknown> & import("unmoor").KubeObject;
      const context: import("unmoor").ReconcileContext = { ...basic, signal: AbortSignal.abort(), call: async () => undefined };
      fn.reconcile(app, context);
      fn.needs?.(app);
      fn.teardown?.(app, {})[0]?.cleanup?.({ signal: context.signal, log: context.log });`,
  },
  "declared-input": { rest: `${NEEDS} teardown: (_, { key }) => [stage("a", () => key?.data?.token)]` },
  "outside-event": {
    rest: `${EVENT} objects: async ({ data }, { parents }) => (await parents()).filter((app) => app.spec?.image === data.image) } },
      metrics: [PULLS], start: () => PULLS.inc(1, { image: "a" })`,
  },

  "misspelt-event": {
    rest: `${EVENT} objects: ({ data }) => [{ name: data.imag }] } }`,
    error: "'imag' does not exist",
  },
  "misspelt-label": { rest: 'start: () => PULLS.inc(1, { imag: "a" })', error: "'imag' does not exist" },
  "misspelt-spec": { reconcile: "(app) => ({ requeueAfterSeconds: app.spec.sise })", error: "'sise' does not exist" },
  "mistyped-status": { reconcile: '() => ({ status: { ready: "yes" } })', error: "status.ready has the wrong type" },
  "status-may-be-undefined": {
    reconcile: 'async (_, { read }) => ({ status: { ready: (await read(kinds.Deployment, "a"))?.status?.replicas } })',
    error: "status.ready may be undefined",
  },
  "status-incomplete": { reconcile: "() => ({ status: () => ({}) })", error: "status.ready may be undefined" },
  "mistyped-outcome": { reconcile: '() => ({ requeueAfterSeconds: "5" })', error: "not assignable to type 'number'" },
  "two-faults": { reconcile: "() => ({ status: { ready: 1, a: 1, b: 2 } })", error: "is not a known field" },
  "misspelt-status": {
    reconcile: "() => ({ status: () => ({ ready: 1, extra: 2 }) })",
    error: "status.extra is not a known field",
  },
  "misspelt-outcome": { reconcile: "() => ({ status: { ready: 1 }, childs: [] })", error: "childs is not a field" },
  "misspelt-child": {
    reconcile: child(`{ ${WEB}, spec: { replica: 1 } }`),
    error: "Deployment.spec.replica is not a known field",
  },
  "mistyped-child": {
    reconcile: `async (app) => ({ children: [anyManifest, { ${WEB}, spec: { replicas: app.spec.image } }], status: (live) => ({ ready: live(kinds.Deployment, "a") ? 1 : 0 }) })`,
    error: "Deployment.spec.replicas has the wrong type",
  },
  "misspelt-deep": {
    reconcile: child(`child({ ${WEB}, spec: { template: { spec: { containers: [{ name: "a", imag: "b" }] } } } }, {})`),
    error: "containers[].imag is not a known field",
  },
  "misspelt-after-early-return": {
    reconcile: `(app) => { if (app.spec.size) return {}; return { children: [{ ${CONFIG}, date: {} }] }; }`,
    error: "ConfigMap.date is not a known field",
  },
  "mistyped-map": { reconcile: child(`{ ${CONFIG}, data: { a: 1 } }`), error: "ConfigMap.data.a has the wrong type" },
  "mistyped-custom": { owns: WIDGET, reconcile: widget('{ size: "1" }'), error: "Widget.spec.size has the wrong type" },
  "undeclared-kind": { owns: "[kinds.Secret]", reconcile: child(`{ ${CONFIG} }`), error: "ConfigMap is not in owns" },
  "owned-by-no-setting": { owns: "[]", reconcile: child(`{ ${WEB} }`), rest: ALSO, error: "Deployment is not in owns" },
  "misspelt-option": { rest: "teardwon: () => []", error: "Object literal may only specify known properties" },
  "undeclared-input": {
    rest: `${NEEDS} teardown: (_, { other }) => [stage("a", () => other)]`,
    error: "'other' does not exist",
  },
  "input-without-needs": { rest: 'teardown: (_, { key }) => [stage("a", () => key)]', error: "'key' does not exist" },
  "spec-assumed-valid": { rest: 'teardown: (app) => [stage("a", () => app.spec.size)]', error: "possibly 'undefined'" },
};

export function sourceOf({
  owns = "[kinds.ConfigMap, kinds.Deployment]",
  reconcile = "() => ({})",
  rest = "",
  after = "",
}: Case) {
  return `import { apiGroup, child, counter, defineFunction, kind, kinds, type Manifest, need, stage, z } from "unmoor";
declare const anyManifest: Manifest;
const PULLS = counter("pulls_total", "Pulls.", { labels: ["image"] });
const fn = defineFunction({
  resource: {
    group: "example.dev", version: "v1", kind: "App",
    spec: z.object({ image: z.string(), size: z.int().default(1) }),
    status: z.object({ ready: z.int(), hosts: z.array(z.string()).optional(), extras: z.json().optional() }),
  },
  owns: ${owns},
  reconcile: ${reconcile},
  ${rest}
});
${after}
export default fn;
`;
}
