import { answer, deleted, edited, passed, settled, table } from "./rig/index.ts";
import {
  deleting,
  derivedFrom,
  installed,
  ordered,
  POLICY,
  policy,
  spoilt,
  TRAFFIC,
  teardownPolicy,
} from "./rig/policy.ts";

const covering = settled({ fn: derivedFrom("ordered"), of: "Shop corner" });

table([
  {
    name: "a valid policy gets a finalizer, counts what it covers, and says what to watch",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered)],
    steps: `
      patch TeardownPolicy ordered (what it covers has to be released): +finalizer teardown-policy
      status TeardownPolicy ordered (report): Ready=True/Reconciled; status.covered=1;
        status.memberKinds=[Service, PersistentVolumeClaim]; status.observedGeneration=1; status.protected=0;
        status.targetKinds=[example.dev Shop]`,
    reply: "reconcile.completed",
    data: {
      subscription: {
        targets: [{ group: "example.dev", kind: "Shop", selector: {} }],
        kinds: [{ kind: "Service" }, { kind: "PersistentVolumeClaim" }],
      },
    },
  },
  {
    name: "a policy at rest writes nothing",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered), settled()],
    reply: "reconcile.completed",
  },
  {
    name: "a policy counts the targets that have its finalizer",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered), settled(), covering],
    steps: `
      status TeardownPolicy ordered (report): status.protected=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a policy names another that protects the same target",
    fn: teardownPolicy,
    of: POLICY,
    given: [
      installed(ordered, policy("other", [TRAFFIC])),
      covering,
      settled(),
      settled({ fn: derivedFrom("other"), of: "Shop corner" }),
    ],
    steps: `
      status TeardownPolicy ordered (report): status.overlaps=[other]`,
    reply: "reconcile.completed",
  },
  {
    name: "a policy names the targets on which it fails",
    fn: teardownPolicy,
    of: POLICY,
    given: [
      installed(policy("ordered", [{ ...TRAFFIC, when: "object.spec.missing" }])),
      passed({ fn: derivedFrom("ordered"), of: "Shop corner" }),
    ],
    steps: `
      patch TeardownPolicy ordered (what it covers has to be released): +finalizer teardown-policy
      status TeardownPolicy ordered (report): Ready=False/Unprotected; Stalled=True/Unprotected; status.covered=1;
        status.failing=[Shop town/corner]; status.memberKinds=[Service]; status.protected=0;
        status.targetKinds=[example.dev Shop]
      event Warning Unprotected on TeardownPolicy ordered`,
    reply: "reconcile.completed, Unprotected",
  },
  {
    name: "a policy that lacks a right fails, so that it is tried again",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered)],
    refuse: { "may delete services": answer(403, "forbidden") },
    steps: `
      patch TeardownPolicy ordered (what it covers has to be released): +finalizer teardown-policy
      status TeardownPolicy ordered (report): Ready=False/MissingRights; Stalled=True/MissingRights; status.covered=1;
        status.memberKinds=[Service, PersistentVolumeClaim]; status.missingRights=[delete services];
        status.protected=0; status.targetKinds=[example.dev Shop]
      event Warning MissingRights on TeardownPolicy ordered`,
    reply: "reconcile.failed, MissingRights",
  },
  {
    name: "a right that has been granted since is noticed",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered), passed({ refuse: { "may delete services": answer(403, "forbidden") } })],
    steps: `
      status TeardownPolicy ordered (report): Ready=True/Reconciled; -Stalled; -status.missingRights;
        status.observedGeneration=1`,
    reply: "reconcile.completed",
  },
  {
    name: "a policy reports a kind that is not served",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(policy("ordered", [deleting("tills", "example.dev/v1", "Till")]))],
    steps: `
      patch TeardownPolicy ordered (what it covers has to be released): +finalizer teardown-policy
      status TeardownPolicy ordered (report): Ready=False/KindNotServed; Stalled=True/KindNotServed; status.covered=1;
        status.memberKinds=[example.dev Till]; status.protected=0; status.targetKinds=[example.dev Shop];
        status.unknownKinds=[Till.example.dev]
      event Warning KindNotServed on TeardownPolicy ordered`,
    reply: "reconcile.completed, KindNotServed",
  },
  {
    name: "a policy reports members that cannot be in their target's namespace",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(policy("ordered", [deleting("volumes", "v1", "PersistentVolume")]))],
    steps: `
      patch TeardownPolicy ordered (what it covers has to be released): +finalizer teardown-policy
      status TeardownPolicy ordered (report): Ready=False/InvalidSpec; Stalled=True/InvalidSpec; status.covered=1;
        status.memberKinds=[PersistentVolume]; status.protected=0; status.targetKinds=[example.dev Shop]
      event Warning InvalidSpec on TeardownPolicy ordered`,
    reply: "reconcile.completed, InvalidSpec",
  },
  {
    name: "an invalid policy gets no finalizer",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered), spoilt],
    steps: `
      status TeardownPolicy ordered (report): Ready=False/InvalidSpec; Stalled=True/InvalidSpec
      event Warning InvalidSpec on TeardownPolicy ordered`,
    reply: "reconcile.failed, InvalidSpec",
  },
  {
    name: "a policy that becomes invalid goes on watching what it last covered",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered), settled(), spoilt],
    steps: `
      status TeardownPolicy ordered (report): Ready=False/InvalidSpec; Stalled=True/InvalidSpec
      event Warning InvalidSpec on TeardownPolicy ordered`,
    reply: "reconcile.failed, InvalidSpec",
    data: {
      subscription: { targets: [{ kind: "Shop" }], kinds: [{ kind: "Service" }, { kind: "PersistentVolumeClaim" }] },
    },
  },
  {
    name: "a policy with a new target remembers the old kind until it is released",
    fn: teardownPolicy,
    of: POLICY,
    given: [
      installed(ordered),
      covering,
      settled(),
      edited(POLICY, { spec: { target: { apiVersion: "apps/v1", kind: "Deployment" } } }),
    ],
    steps: `
      status TeardownPolicy ordered (report): status.covered=0; status.observedGeneration=2; status.protected=0;
        status.targetKinds=[apps Deployment, example.dev Shop]`,
    reply: "reconcile.completed, again in 10 s",
    data: { subscription: { targets: [{ kind: "Deployment" }, { kind: "Shop" }] } },
  },
  {
    name: "a deleted policy waits for the release of its targets",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered), covering, settled(), deleted(POLICY)],
    steps: `
      status TeardownPolicy ordered (report): Deleting=True/WaitingForRelease; Ready=False/Deleting; status.covered=0
      event Normal WaitingForRelease on TeardownPolicy ordered`,
    reply: "teardown.waiting, WaitingForRelease, again in 10 s",
  },
  {
    name: "a deleted policy that may not list its targets does not take them for released",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered), settled(), deleted(POLICY)],
    refuse: { "list Shop": answer(403, "forbidden") },
    steps: `
      status TeardownPolicy ordered (report): Deleting=True/WaitingForRelease; Ready=False/Deleting; status.covered=0
      event Normal WaitingForRelease on TeardownPolicy ordered`,
    reply: "teardown.waiting, WaitingForRelease, again in 10 s",
  },
  {
    name: "a deleted policy goes once its targets are released",
    fn: teardownPolicy,
    of: POLICY,
    given: [installed(ordered), covering, settled(), deleted(POLICY), covering],
    steps: `
      patch TeardownPolicy ordered (everything is released): -finalizer teardown-policy`,
    reply: "teardown.completed",
  },
]);
