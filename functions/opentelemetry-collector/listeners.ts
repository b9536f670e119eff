import { type Component, enabled } from "./config.ts";
import { at, listAt, type Mapping, mappingAt, textAt, withValue } from "./values.ts";

export const METRICS_PORT = 8888;

interface Defaults {
  port?: number;
  protocol?: "UDP";
  appProtocol?: string;
}

const grpc = (port: number): Defaults => ({ port, appProtocol: "grpc" });
const http = (port: number): Defaults => ({ port, appProtocol: "http" });
const udp = (port?: number): Defaults => ({ port, protocol: "UDP" });
const table = <T>(entries: Record<string, T>): Map<string, T> => new Map(Object.entries(entries));

const MULTI_PROTOCOL = table({
  otlp: table({ grpc: grpc(4317), http: http(4318) }),
  jaeger: table({ grpc: grpc(14250), thrift_http: http(14268), thrift_compact: udp(6831), thrift_binary: udp(6832) }),
  loki: table({ grpc: grpc(9095), http: http(3100) }),
  skywalking: table({ grpc: grpc(11800), http: http(12800) }),
});

/** Those without a port here must be given one. */
const SINGLE_PORT = table<Defaults>({
  zipkin: http(9411),
  statsd: udp(8125),
  awsxray: udp(2000),
  carbon: { port: 2003 },
  wavefront: { port: 2003 },
  collectd: { port: 8081 },
  fluent_forward: { port: 8006 },
  fluentforward: { port: 8006 },
  influxdb: { port: 8086 },
  sapm: { port: 7276 },
  signalfx: { port: 9943 },
  splunk_hec: { port: 8088 },
  tcp_log: {},
  tcplog: {},
  udp_log: udp(),
  udplog: udp(),
});

/** Their `endpoint` is what they connect to. */
const SCRAPERS = new Set(
  `kubeletstats kubelet_stats k8s_cluster k8s_events k8sobjects k8s_objects filelog aerospike chrony cloudfoundry
  cloud_foundry couchdb docker_stats flinkmetrics flink_metrics googlecloudpubsub haproxy httpcheck http_check jmx
  memcached mysql nginx nsxt oracledb podman_stats postgresql prometheus_simple pulsar purefb rabbitmq redis riak
  saphana snmp sshcheck ssh_check vcenter zookeeper`.split(/\s+/),
);

/** A place in the config where a component may listen. */
interface Place extends Defaults {
  /** Below the component, to the mapping that holds `endpoint`. */
  path?: string[];
  suffix?: string;
  /** What is wrong if no port comes of it. */
  fault?: string;
}

export interface Listener extends Omit<Place, "path" | "suffix"> {
  component: Component;
  /** From the config's root. */
  path: string[];
  /** The port's name, before it is made valid. */
  name: string;
  defaultPort?: number;
}

function portIn(settings: unknown): number | undefined {
  const address = textAt(settings, "endpoint") || textAt(settings, "listen_address");
  return Number(/:(\d+)/.exec(address)?.[1]) || undefined;
}

function receiverPlaces({ type, settings }: Component): Place[] {
  const protocols = MULTI_PROTOCOL.get(type);
  if (protocols) {
    const fault = `is no protocol of ${type}, which has ${[...protocols.keys()].join(", ")}`;
    return Object.keys(mappingAt(settings, "protocols")).map((key) => ({
      path: ["protocols", key],
      suffix: `-${key}`,
      ...(protocols.get(key) ?? { fault }),
    }));
  }
  const single = SINGLE_PORT.get(type);
  if (single) return [single.port || portIn(settings) ? single : { fault: "needs a port in listen_address" }];
  if (type !== "prometheus") return SCRAPERS.has(type) ? [] : [{}];
  return at(settings, "api_server", "enabled") === true ? [{ path: ["api_server", "server_config"] }] : [];
}

function placesOf(component: Component): Place[] {
  const { section, type, settings } = component;
  if (section === "receivers") return receiverPlaces(component);
  if (section === "exporters") return type === "prometheus" ? [{ port: METRICS_PORT }] : [];
  if (type === "health_check") return [{ port: 13133 }];
  if (type !== "jaeger_query") return [];
  const web = { path: ["http"], port: 16686 };
  const shared = portIn(at(settings, "grpc")) === (portIn(at(settings, "http")) ?? web.port);
  return shared ? [web] : [web, { path: ["grpc"], suffix: "-2" }];
}

/** Wherever an enabled component listens, or might. `port` is the one in effect. */
export function listenersIn(config: Mapping): Listener[] {
  const components = (["receivers", "exporters", "extensions"] as const).flatMap((section) => enabled(config, section));
  return components.flatMap((component) =>
    placesOf(component).map(({ path: below = [], suffix = "", ...place }) => {
      const path = [component.section, component.id, ...below];
      const port = place.fault ? undefined : (portIn(at(config, ...path)) ?? place.port);
      return { ...place, component, path, name: component.id + suffix, port, defaultPort: place.port };
    }),
  );
}

export function isHealthCheck({ component }: Listener): boolean {
  return component.section === "extensions" && component.type === "health_check";
}

const TELEMETRY = ["service", "telemetry", "metrics"];

/** What upstream's mutating webhook stores. Without it, a receiver that names no endpoint listens on localhost. */
export function withDefaults(given: Mapping): Mapping {
  let config = given;
  const set = (path: string[], value: unknown): void => {
    config = withValue(config, path, value) as Mapping;
  };
  for (const listener of listenersIn(given)) {
    const { path, defaultPort } = listener;
    if (!defaultPort) continue;
    const endpoint = at(config, ...path, "endpoint") || `:${defaultPort}`;
    if (typeof endpoint === "string" && endpoint.startsWith(":")) set([...path, "endpoint"], `0.0.0.0${endpoint}`);
    if (isHealthCheck(listener) && !at(config, ...path, "path")) set([...path, "path"], "/");
  }
  if (!at(config, ...TELEMETRY, "address") && listAt(config, ...TELEMETRY, "readers").length === 0) {
    set([...TELEMETRY, "readers"], [{ pull: { exporter: { prometheus: { host: "0.0.0.0", port: METRICS_PORT } } } }]);
  }
  return config;
}

/** Where the collector serves its own metrics. */
export function metricsPortOf(config: Mapping): number {
  const readers = listAt(config, ...TELEMETRY, "readers");
  const port =
    readers.length > 0
      ? readers.map((reader) => at(reader, "pull", "exporter", "prometheus", "port")).find(Boolean)
      : /:(\d+)$/.exec(textAt(config, ...TELEMETRY, "address"))?.[1];
  return Number(port) || METRICS_PORT;
}
