import type { ApiResource } from "../../../shared/kube/discovery.ts";
import { type KindObserver, Reflector, type ReflectorOptions } from "./reflector.ts";

export interface KindWatchOptions extends Omit<ReflectorOptions, "observer" | "namespace"> {
  /** All namespaces when absent. */
  namespaces?: readonly string[];
  observe(namespace: string | undefined): KindObserver;
}

/** The watches of one kind: one for the cluster, or one in each of the namespaces, so that Roles are enough. */
export class KindWatch {
  readonly resource: ApiResource;
  /** Resolves when each first list is complete or has failed. */
  readonly attempted: Promise<unknown>;
  readonly #reflectors: Reflector[];

  constructor({ namespaces, observe, ...options }: KindWatchOptions) {
    this.resource = options.resource;
    const scopes = namespaces && options.resource.namespaced ? namespaces : [undefined];
    this.#reflectors = scopes.map(
      (namespace) => new Reflector({ ...options, namespace, observer: observe(namespace) }),
    );
    this.attempted = Promise.all(this.#reflectors.map(({ attempted }) => attempted));
  }

  get failing(): boolean {
    return this.#reflectors.some(({ failing }) => failing);
  }

  stop(): Promise<unknown> {
    return Promise.all(this.#reflectors.map((reflector) => reflector.stop()));
  }
}
