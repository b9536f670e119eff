import type { z } from "zod";
import type { ApiResource } from "../kube/discovery.ts";
import type { KindRef, KubeObject, ObjectMeta } from "../kube/objects.ts";
import type { LabelSelector } from "../kube/selector.ts";
import type { Logger } from "../log.ts";
import type { Checked, Lax } from "./checked.ts";
import type { Derive, Derived } from "./derive.ts";
import type { Announcer, EventRoutes, ProcessContext } from "./events.ts";
import { findFault } from "./faults.ts";
import type { Kind } from "./kinds.ts";
import type { Metric } from "./metrics.ts";
import { type Draft, findMutationFault, type Mutation } from "./mutation.ts";
import type { Observation, Outcome, Unsupported } from "./outcome.ts";
import type { Need, Stage } from "./stages.ts";
import { findVersionFault, type OtherVersion } from "./versions.ts";

export interface PrinterColumn {
  name: string;
  type: "string" | "integer" | "number" | "boolean" | "date";
  jsonPath: string;
}

/** The kind that a function reconciles. Its CustomResourceDefinition is generated from this. */
export interface Resource<Spec extends z.ZodType = z.ZodType, Status extends z.ZodType = z.ZodType> {
  group: string;
  /** With several, the schemas cover them all, and the first that the cluster serves is used. */
  version: string | readonly string[];
  kind: string;
  plural?: string;
  shortNames?: readonly string[];
  scope?: "Namespaced" | "Cluster";
  spec: Spec;
  status?: Status;
  /** Further versions that are served, by name. The hooks never see them, unless `version` lists them too. */
  otherVersions?: Record<string, NoInfer<OtherVersion<Spec, Status>>>;
  /** Shown by `kubectl get` before Ready, Reason and Age. A list with an Age of its own is shown as it is. */
  columns?: readonly PrinterColumn[];
  scale?: { specReplicasPath: string; statusReplicasPath: string; labelSelectorPath?: string };
}

/** A live object whose spec is valid, with the schema's defaults filled in. */
export interface Parent<Spec, Status> extends KubeObject {
  spec: Spec;
  status?: Partial<Status>;
}

/** An object whose spec may be invalid. Teardown has to work all the same. */
export interface StoredParent<Spec, Status> {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
  /** Undefined when invalid. */
  spec: Spec | undefined;
  /** As stored, for picking out the part that teardown depends on. */
  rawSpec: unknown;
  status?: Partial<Status>;
}

export interface ReadOptions {
  /** The parent's by default. */
  namespace?: string;
  /** Leaves out everything but `metadata`. */
  metadataOnly?: boolean;
}

export interface ListOptions extends ReadOptions {
  allNamespaces?: boolean;
}

/** Reads declared kinds. A later change to whatever was asked for wakes the parent. */
export interface ReadContext<Settings = unknown> {
  /** Undefined when the object is absent. A kind that is not served is an error. */
  read<T>(kind: Kind<T>, name: string, options?: ReadOptions): Promise<T | undefined>;
  list<T>(kind: Kind<T>, selector?: LabelSelector, options?: ListOptions): Promise<T[]>;
  /** How the cluster serves any kind, or undefined if it does not. */
  discover(kind: KindRef): Promise<ApiResource | undefined>;
  /** Such as `v1.34.3`. Undefined offline. */
  serverVersion(): Promise<string | undefined>;
  settings: Settings;
  now: Date;
  log: Logger;
}

/** The part of the context that is easy to build by hand, for a helper and its tests. */
export interface ReconcileContext<Settings = unknown> extends ReadContext<Settings> {
  /**
   * Changes something outside the cluster, idempotently. The finalizer is in place before it runs. A dry run lists the
   * description instead and gives undefined.
   */
  call<T>(description: string, effect: (signal: AbortSignal) => T | Promise<T>): Promise<T | undefined>;
  /** Aborted when the pass runs out of time. */
  signal: AbortSignal;
}

/** All that `reconcile` is given. */
export interface FunctionContext<Settings = unknown> extends ReconcileContext<Settings>, Announcer {
  /**
   * Makes something outside the cluster one time, and stores the result as JSON in the parent's status. Later passes
   * and the teardown get that. An effect that throws has made nothing, and is tried again. A dry run gives undefined
   * for one that has not run.
   */
  once<T>(name: string, effect: (context: OnceContext) => T | Promise<T>): Promise<T>;
}

export interface OnceContext {
  /** An idempotency key, shaped like a UUID. It is the same in every attempt, and differs between objects. */
  key: string;
  signal: AbortSignal;
}

// biome-ignore lint/suspicious/noExplicitAny: a result has a known type only if there is a look-up for it
type AnyResults = Record<string, any>;

export interface TeardownContext<Settings = unknown, Found = AnyResults> {
  settings: Settings;
  /** What each `once` has given, by its name. It is undefined for one that made nothing. */
  results: Partial<Found> & AnyResults;
}

/** Each entry should name its field: `spec.replicas: must not exceed the maximum`. */
export interface Validation {
  errors?: string[];
  warnings?: string[];
}

type Needs = Record<string, Need<unknown> | undefined>;

/** The needed inputs. One is undefined if it was gone before it could be protected, or not asked for. */
export type Inputs<Declared extends Needs> = {
  [Key in keyof Declared]: (NonNullable<Declared[Key]> extends Need<infer T> ? T : never) | undefined;
};

type Stored<Spec extends z.ZodType, Status extends z.ZodType> = StoredParent<z.output<Spec>, z.output<Status>>;

export interface FunctionOptions<
  Spec extends z.ZodType = z.ZodType,
  Status extends z.ZodType = z.ZodType,
  Declared extends Needs = Needs,
  Settings extends z.ZodType = z.ZodType,
  Owns extends readonly KindRef[] = readonly KindRef[],
  Result = Outcome<z.input<Status>>,
  Found = AnyResults,
  Events extends Record<string, z.ZodType> = Record<string, z.ZodType>,
  AlsoOwns extends readonly KindRef[] = readonly KindRef[],
> {
  /** Part of every stored mark, so it must never change. The kind in lower case by default. */
  name?: string;
  resource: Resource<Spec, Status>;
  /** Further kinds that it reconciles with the same hooks, such as the namespaced twin of a cluster-scoped kind. */
  siblings?: readonly Resource<Spec, Status>[];
  /** Kinds that its users write and that nothing reconciles. Their CRDs are installed along with its own. */
  companions?: readonly Resource[];
  /** The kinds of its children. */
  owns?: Owns;
  /** Further kinds of children that it has with these settings. Its rights and watches follow. */
  alsoOwns?(settings: z.output<Settings>): AlsoOwns;
  /** The kinds that it edits, links or deletes although something else made them. */
  manages?: readonly KindRef[];
  /** Further kinds that it manages with these settings. Its rights and watches follow. */
  alsoManages?(settings: z.output<Settings>): readonly KindRef[];
  /** The kinds that it only reads or needs. */
  reads?: readonly KindRef[];
  /**
   * Its objects say which kinds their stages have, so `manages` and `reads` cannot. Rights are granted for given objects,
   * and the members of a namespaced one must be in its namespace.
   */
  anyMemberKind?: boolean;
  /**
   * False for a function that only keeps the order of its stages, through their `earlyDelete`. A deleted object of its
   * own then deletes nothing: it sees the deletions that are under way to their end, and lets the other members go free.
   */
  beginsDeletions?: boolean;
  /** For taking over from another controller. `unmoor.dev/NAME` by default. */
  finalizer?: string;
  /** What an administrator may set with `--set`. Every field needs a default. */
  settings?: Settings;
  /**
   * Whether these settings let it grant rights that it does not hold itself, through the RBAC kinds that it owns. It
   * must be false for the defaults. While it is, a deployment does not let the function create those kinds.
   */
  grantsRights?(settings: z.output<Settings>): boolean;
  /** False for a kind whose status is another controller's. It is then never written, and conditions go to an annotation. */
  ownsStatus?: boolean;
  conditions?: {
    /** Where under `status` the list is, by version. `["conditions"]` by default. */
    path?: (version: string) => readonly string[];
    /** False for a kind that has no Ready condition. Failures are then reported as Stalled. */
    ready?: boolean;
  };
  /** Leaves an object alone, finalizer included: silently for true, or with a report. */
  skip?(object: Stored<Spec, Status>): boolean | Unsupported | undefined;
  /** Why the object is paused, if it is. A pause stops teardown too. */
  paused?(object: Stored<Spec, Status>): string | undefined;
  /**
   * Checks what the schema cannot. Errors refuse the write where the webhook is installed, and are reported as an
   * invalid spec where it is not. `old` is known only to the webhook, on an update.
   */
  validate?(
    object: Parent<z.output<Spec>, z.output<Status>>,
    context: { old?: Stored<Spec, Status>; settings: z.output<Settings> },
  ): Validation | undefined;
  /** Changes a new object or spec in place, before it is validated and stored. Only the webhook runs it. */
  mutate?(
    object: Draft<{ metadata: ObjectMeta; spec: z.input<Spec> }>,
    context: { old?: Stored<Spec, Status>; settings: z.output<Settings> },
  ): void;
  /** The same for new objects of other kinds. Which kinds and labels those are must not depend on the settings. */
  mutateOthers?(settings: z.output<Settings>): Mutation[];
  /** Shown to whoever deletes the object, where the webhook is installed and answers. It cannot refuse. */
  warnOnDelete?(object: Stored<Spec, Status>): string[];
  /** Never sees an object that is being deleted. */
  reconcile(
    object: Parent<z.output<Spec>, z.output<Status>>,
    context: FunctionContext<z.output<Settings>>,
  ): Result | Promise<Result>;
  /** How long `reconcile` may take. 30 by default. */
  timeoutSeconds?: number;
  /** How often an unchanged object is looked at, in place of the watcher's `--resync-seconds`. At most a day. */
  resyncSeconds?: number;
  /** For each `once`, by its name: finds what an attempt that was cut short has made, or gives undefined if nothing. */
  lookUp?: {
    [Name in keyof Found]: (
      object: Stored<Spec, Status>,
      context: OnceContext & { settings: z.output<Settings> },
    ) => Found[Name] | Promise<Found[Name]>;
  };
  needs?(object: Stored<Spec, Status>, context: { settings: z.output<Settings> }): Declared;
  /** The stages, in order. It is also called for live objects, so it must only describe. */
  teardown?(
    object: Stored<Spec, Status>,
    inputs: Inputs<Declared>,
    context: TeardownContext<z.output<Settings>, Found>,
  ): Stage[];
  /** Keeps status current during teardown. If it fails, teardown goes on without it. */
  whileDeleting?(
    object: Stored<Spec, Status>,
    context: ReadContext<z.output<Settings>>,
  ): Observation<z.input<Status>> | Promise<Observation<z.input<Status>>>;
  /** The CloudEvents from outside that it takes, by type. */
  events?: EventRoutes<Events, Stored<Spec, Status>, z.output<Settings>>;
  /** The types of the CloudEvents that it sends. */
  emits?: readonly string[];
  /** They are served beside unmoor's own. */
  metrics?: readonly Metric[];
  /** Runs once in each process that runs passes, before the first. */
  start?(context: ProcessContext<z.output<Settings>>): unknown;
  /** Runs after the last pass, when the process ends or `dev` reloads. */
  stop?(context: ProcessContext<z.output<Settings>>): unknown;
}

/** A function with its defaults filled in and its types erased. */
export interface FunctionDefinition extends FunctionOptions {
  unmoor: "function";
  name: string;
  versions: readonly string[];
  owns: readonly KindRef[];
  manages: readonly KindRef[];
  reads: readonly KindRef[];
  finalizer: string;
  /** The values of its settings. */
  configured: unknown;
  /** Those entries of `owns` and `manages` that the settings have added. */
  addedKinds?: readonly KindRef[];
  /** Those of the values that must never be shown. */
  confidential?: readonly string[];
  /** A test that calls a hook itself may leave out the context that the hook does not use. */
  reconcile(
    object: Parent<unknown, unknown>,
    context: FunctionContext | ReconcileContext,
  ): Outcome<unknown> | Promise<Outcome<unknown>>;
  needs?(object: StoredParent<unknown, unknown>, context?: { settings: unknown }): Needs;
  teardown?(object: StoredParent<unknown, unknown>, inputs: Inputs<Needs>, context?: TeardownContext): Stage[];
  /** Set by `defineDeriver`. */
  derive?: Derive;
  /** Set on the functions that a deriver makes. */
  derived?: Derived;
}

export function defineFunction<
  Spec extends z.ZodType,
  Status extends z.ZodType = z.ZodNever,
  Declared extends Needs = Record<never, never>,
  Settings extends z.ZodType = z.ZodUndefined,
  const Owns extends readonly KindRef[] = [],
  const Result extends Outcome<Lax<z.input<Status>>> = Outcome<z.input<Status>>,
  Found = AnyResults,
  Events extends Record<string, z.ZodType> = Record<never, never>,
  Given extends keyof FunctionOptions = never,
  // The compiler first checks the options without their hooks that have parameters. Until then, any kind may be owned.
  const AlsoOwns extends readonly KindRef[] = "alsoOwns" extends Given ? readonly KindRef[] : [],
>(
  options: Checked<
    FunctionOptions<Spec, Status, Declared, Settings, Owns, Result, Found, Events, AlsoOwns> & {
      [Key in Given]?: unknown;
    },
    Result,
    Owns[number] | AlsoOwns[number],
    z.input<Status>
  >,
): FunctionDefinition {
  return define(options as unknown as FunctionOptions);
}

function define(options: FunctionOptions): FunctionDefinition {
  const { resource, owns = [], manages = [], reads = [] } = options;
  const { name = resource.kind.toLowerCase(), finalizer = `unmoor.dev/${name}` } = options;
  const versions = [resource.version].flat();
  const fault =
    findFault({ ...options, name, finalizer }, versions) || findVersionFault(options) || findMutationFault(options);
  if (fault) throw new Error(`function ${JSON.stringify(name)}: ${fault}`);
  const filled = { name, versions, owns, manages, reads, finalizer, configured: undefined };
  return withSettings({ ...options, unmoor: "function", ...filled }, options.settings?.parse({}));
}

/** The function with these values of its settings, and with the kinds that these add in place of any earlier ones. */
export function withSettings(fn: FunctionDefinition, configured: unknown): FunctionDefinition {
  if (!fn.alsoOwns && !fn.alsoManages) return { ...fn, configured };
  // These are copies, so that a kind which is declared too can be told from them.
  const alsoOwns = (fn.alsoOwns?.(configured) ?? []).map((kind) => ({ ...kind }));
  const alsoManages = (fn.alsoManages?.(configured) ?? []).map((kind) => ({ ...kind }));
  const isDeclared = (kind: KindRef): boolean => !fn.addedKinds?.includes(kind);
  const owns = [...fn.owns.filter(isDeclared), ...alsoOwns];
  const manages = [...fn.manages.filter(isDeclared), ...alsoManages];
  return { ...fn, configured, owns, manages, addedKinds: [...alsoOwns, ...alsoManages] };
}

/** The function once for each kind that it reconciles. The engine runs one of these. */
export function forEachKind(fn: FunctionDefinition): FunctionDefinition[] {
  if (!fn.siblings?.length) return [fn];
  const resources = [fn.resource, ...fn.siblings];
  return resources.map((resource) => ({
    ...fn,
    resource,
    versions: [resource.version].flat(),
    siblings: resources.filter((other) => other !== resource),
  }));
}

/** By tag rather than class, because a user's module may have its own copy of this package. */
export function isFunctionDefinition(value: unknown): value is FunctionDefinition {
  return (value as Partial<FunctionDefinition> | null | undefined)?.unmoor === "function";
}
