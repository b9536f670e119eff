import { z } from "zod";
import type { ObjectRef } from "../kube/objects.ts";
import { isPathSegment } from "../kube/paths.ts";

export const EventType = {
  resourceChanged: "dev.unmoor.resource.changed",
  reconcileRequested: "dev.unmoor.reconcile.requested",
  reconcileCompleted: "dev.unmoor.reconcile.completed",
  reconcileFailed: "dev.unmoor.reconcile.failed",
  stageCompleted: "dev.unmoor.teardown.stage.completed",
  teardownWaiting: "dev.unmoor.teardown.waiting",
  teardownCompleted: "dev.unmoor.teardown.completed",
} as const;

/** The types that set a function to work. */
export const TRIGGER_TYPES = [
  EventType.resourceChanged,
  EventType.reconcileRequested,
  EventType.stageCompleted,
] as const;

export const REPLY_TYPES = [
  EventType.reconcileCompleted,
  EventType.reconcileFailed,
  EventType.stageCompleted,
  EventType.teardownWaiting,
  EventType.teardownCompleted,
] as const;

export type TriggerType = (typeof TRIGGER_TYPES)[number];
export type ReplyType = (typeof REPLY_TYPES)[number];

/** RBAC objects may have names of any length, and with almost any character. */
const name = z.string().refine(isPathSegment, "not a Kubernetes name");

/** Stands for the name of a vanished parent of which only the uid is known. */
export const UNKNOWN_NAME = "-";

export const objectRefSchema = z.object({
  apiVersion: z.string().regex(/^([a-z0-9][a-z0-9.-]*\/)?[a-z0-9][a-z0-9-]*$/, "not an API version"),
  kind: z.string().regex(/^[A-Za-z][A-Za-z0-9-]*$/, "not a kind"),
  namespace: name
    .max(253)
    .or(z.literal("").transform(() => undefined))
    .optional(),
  name,
  uid: z
    .string()
    .regex(/^[A-Za-z0-9]([A-Za-z0-9-]{0,34}[A-Za-z0-9])?$/, "not a uid")
    .optional(),
});

const kindSchema = z.object({
  group: z.string().regex(/^([a-z0-9][a-z0-9.-]*)?$/, "not an API group"),
  kind: objectRefSchema.shape.kind.or(z.literal("*")),
});

/** A sweep names at most this many objects, in about this much JSON, which leaves room in a body of 1 MiB. */
const SWEEP_LIMITS = { objects: 5_000, bytes: 900 * 1024 };

const markedSchema = z.number().int().nonnegative().optional();

/** What the watcher has seen. A hint saves or prompts a read; it never decides a write by itself. */
const hintsSchema = z.object({
  /** Earlier watchers say that the object's namespace is not terminating. It is accepted and has no effect. */
  namespaceActive: z.boolean().optional(),
  /** How many objects carry this object's mark. More than its inventory lists means that the inventory is wrong. */
  marked: markedSchema,
  /** Earlier watchers send the object's version with a follow-up. It is accepted and has no effect. */
  resourceVersion: z.string().optional(),
  /** Where to look for the marks of a derived function whose source no longer says. */
  kinds: z.array(kindSchema).max(200).optional(),
  /** A write that keeps coming back, for which this object is being braked. */
  loop: z.object({ target: z.string(), field: z.string() }).optional(),
  /** Further objects of the function that seem settled. It is asked which of them are, and changes none. */
  sweep: z
    .array(objectRefSchema.pick({ namespace: true, name: true, uid: true }).extend({ marked: markedSchema }))
    .max(SWEEP_LIMITS.objects)
    .optional(),
});

export const triggerDataSchema = objectRefSchema.extend({ hints: hintsSchema.optional() });

export const selectorSchema = z.object({
  matchLabels: z.record(z.string(), z.string()).optional(),
  matchExpressions: z
    .array(
      z.object({
        key: z.string(),
        operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
        values: z.array(z.string()).optional(),
      }),
    )
    .optional(),
});

/** Objects whose change should wake the parent: those in `names` or matching `selector`; with neither, all. */
const wakeSchema = z.object({
  group: z.string(),
  kind: z.string(),
  /** Absent for a cluster-scoped kind, and for all namespaces. */
  namespace: z.string().optional(),
  names: z.array(z.string()).optional(),
  selector: selectorSchema.optional(),
});

/** What to watch for the function that the object defines. */
const subscriptionSchema = z.object({
  /** When it changes, every object of the function needs a look. */
  revision: z.string(),
  /** Without a selector, only the objects that still have the function's finalizer or annotations count. */
  targets: z.array(kindSchema.extend({ selector: selectorSchema.optional() })),
  kinds: z.array(kindSchema),
});

/** A write that was made, or in a dry run would be. It names fields and never holds their values. */
const writeSchema = z.object({
  verb: z.enum(["create", "update", "patch", "status", "delete", "call"]),
  /** `Deployment shop/web`, or the description of a call outside the cluster. */
  target: z.string(),
  fields: z.array(z.string()).optional(),
  /** A hash of the values, by which the watcher recognises a repeated write. */
  digest: z.string().optional(),
  why: z.string().optional(),
  /** The watch event that this write causes and that needs no answer: `UID:RESOURCEVERSION`, or `UID:gone`. */
  echo: z.string().optional(),
  /** The function has edited its own parent's spec, so the new generation is no news from a person. */
  ownSpec: z.boolean().optional(),
});

const blockerSchema = objectRefSchema.extend({
  finalizers: z.array(z.string()).optional(),
  deletingSince: z.string().optional(),
});

const nextPassSchema = z.object({
  requeueAfterSeconds: z.number().nonnegative().optional(),
  /** What should wake the object. It replaces the list of an earlier reply, which stands if this is absent. */
  wakeOn: z.array(wakeSchema).optional(),
});

export const replyDataSchema = objectRefSchema.extend({
  /** The stage that completed, is waiting or failed. */
  stage: z.string().optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
  /** The failure is not to be retried, unless `requeueAfterSeconds` asks for that. */
  permanent: z.boolean().optional(),
  blockers: z.array(blockerSchema).optional(),
  /** The teardown has looked at no other object's status, so a change to that alone need not wake it. */
  ignoresStatus: z.boolean().optional(),
  ...nextPassSchema.shape,
  writes: z.array(writeSchema).optional(),
  /** It replaces the subscription of an earlier reply, which stands if this is absent. */
  subscription: subscriptionSchema.optional(),
  /** For the objects in `hints.sweep`, in order and as far as it got. Null is for one that needs a pass. */
  swept: z.array(nextPassSchema.nullable()).optional(),
});

export type Hints = z.infer<typeof hintsSchema>;
export type NextPass = z.infer<typeof nextPassSchema>;
export type Wake = z.infer<typeof wakeSchema>;
export type Subscription = z.infer<typeof subscriptionSchema>;
export type WriteRecord = z.infer<typeof writeSchema>;
export type Blocker = z.infer<typeof blockerSchema>;
export type TriggerData = z.infer<typeof triggerDataSchema>;
export type ReplyData = z.infer<typeof replyDataSchema>;

/** A CloudEvent's attributes, with the extensions that unmoor uses. */
export interface Envelope<Type extends string, Data> {
  id: string;
  source: string;
  type: Type;
  /** Which function is meant, or has answered. Needed only where two functions share a kind. */
  function?: string;
  /** On a reply, the id of the event that it answers. */
  inreplyto?: string;
  /** On a follow-up, its place in an unbroken chain of them, counting from 1. */
  hops?: number;
  /** The span that sent it, as W3C Trace Context writes it. */
  traceparent?: string;
  data: Data;
}

/** A CloudEvent that a function sends of its own accord. */
export interface Emitted {
  id: string;
  source: string;
  type: string;
  about: ObjectRef;
  data?: unknown;
}

/** It rejects unless the event was taken. */
export type Sink = (event: Emitted, signal: AbortSignal) => Promise<void>;

export type Trigger = Envelope<TriggerType, TriggerData>;
export type Reply = Envelope<ReplyType, ReplyData>;

/** A derived function is named `FUNCTION.OBJECT`. This gives FUNCTION, which serves it and under which it is counted. */
export function baseFunctionOf(functionName: string): string {
  return functionName.replace(/\..*/s, "");
}

/** Whether a pass has left its object in a state that a sweep can confirm, because it depends on the cluster alone. */
export function isSettled({ type, data }: Pick<Reply, "type" | "data">): boolean {
  const calls = data.writes?.some(({ verb }) => verb === "call");
  return type === EventType.reconcileCompleted && !calls && !data.subscription;
}

/** The first of these that fit into the event or the reply of a sweep. */
export function fitSweep<Item>(items: Item[]): Item[] {
  let bytes = 0;
  const overflows = (item: Item, index: number): boolean => {
    bytes += Buffer.byteLength(JSON.stringify(item)) + 1;
    return bytes > SWEEP_LIMITS.bytes || index === SWEEP_LIMITS.objects;
  };
  const end = items.findIndex(overflows);
  return end < 0 ? items : items.slice(0, end);
}

export function echoOf(uid: string, resourceVersion: string | "gone"): string {
  return `${uid}:${resourceVersion}`;
}
