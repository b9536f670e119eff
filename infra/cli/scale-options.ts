import { InvalidArgumentError, Option } from "commander";
import { parseSelector, type Selection } from "../../shared/kube/selector-syntax.ts";
import { messageOf } from "../../shared/text.ts";
import type { LeaseName } from "../watcher/leader/lease.ts";
import type { Shard } from "../watcher/route/scope.ts";
import { afterEquals, nonEmpty, port } from "./options.ts";

const LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?";
const NAMESPACE = new RegExp(`^(?=.{1,63}$)${LABEL}$`);
const NAME = new RegExp(`^(?=.{1,253}$)${LABEL}(\\.${LABEL})*$`);

export interface ScaleFlags {
  namespace?: string[];
  selector?: Selection;
  shard?: Shard;
  leaderElect?: boolean;
  lease?: LeaseName;
}

export function scaleOptions(): Option[] {
  return [
    new Option("-n, --namespace <NAME>", "watch only this namespace; repeatable (default: all)").argParser(
      (value: string, earlier: string[] = []) => [...new Set([...earlier, afterEquals(namespace)(value)])],
    ),
    new Option("-l, --selector <SELECTOR>", "look after only the objects with these labels, as in kubectl").argParser(
      selector,
    ),
    new Option("--shard <I/N>", "look after one of N shares of the objects; I counts from 0").argParser(shard),
    new Option("--leader-elect", "work only while holding a Lease, so that other replicas can stand by"),
    new Option("--lease <NAMESPACE/NAME>", "that Lease (default: named after the work, in the context's namespace)")
      .argParser(lease)
      .implies({ leaderElect: true }),
  ];
}

export interface MetricsFlags {
  metricsPort?: number;
}

export function metricsOption(): Option {
  return new Option("--metrics-port <N>", "serve Prometheus metrics at /metrics on this port").argParser(port);
}

function namespace(value: string): string {
  if (NAMESPACE.test(nonEmpty(value))) return value;
  throw new InvalidArgumentError("That cannot be a namespace's name. For several, repeat the flag.");
}

function selector(value: string, earlier: Selection | undefined): Selection {
  if (earlier) throw new InvalidArgumentError("Give one selector, with commas between its terms.");
  const text = afterEquals(nonEmpty)(value);
  try {
    return parseSelector(text);
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}

function shard(value: string): Shard {
  const [, index, count] = /^(\d{1,4})\/(\d{1,4})$/.exec(value) ?? [];
  if (Number(index) < Number(count)) return { index: Number(index), count: Number(count) };
  throw new InvalidArgumentError("Write I/N with I from 0 to N-1: the shards of three are 0/3, 1/3 and 2/3.");
}

function lease(value: string): LeaseName {
  const [namespace = "", name = "", ...rest] = value.split("/");
  if (NAMESPACE.test(namespace) && NAME.test(name) && rest.length === 0) return { namespace, name };
  throw new InvalidArgumentError("Write NAMESPACE/NAME, in lower-case letters, digits and dashes.");
}
