import { generateCrd, withCompanions } from "../../shared/crd/generate.ts";
import type { FunctionDefinition } from "../../shared/definition/function.ts";
import type { Runtime } from "../../shared/engine/index.ts";
import { parseTrigger, structuredEvent } from "../../shared/events/index.ts";
import { EventType, type Trigger } from "../../shared/events/protocol.ts";
import { runTrigger } from "../../shared/host/dispatch.ts";
import { fitReplyData } from "../../shared/host/reply-size.ts";
import { isRecord } from "../../shared/json.ts";
import { connect } from "../../shared/kube/client.ts";
import { describeRef } from "../../shared/kube/objects.ts";
import { OfflineCluster, readDocuments, readManifests } from "../../shared/manifests/index.ts";
import { messageOf } from "../../shared/text.ts";
import { type ClusterFlags, type LogFlags, loggerFor, type OutputFlags, type SettingFlags } from "../cli/options.ts";
import { describeWrite, printJson, printLines } from "../cli/output.ts";
import { loadFunctions } from "../loader/index.ts";

export interface InvokeFlags extends ClusterFlags, LogFlags, OutputFlags, SettingFlags {
  state?: string[];
  dryRun?: boolean;
  namespace?: string;
}

type Cluster = Omit<Runtime, "log"> & { namespace: string };

/** Runs the file's events in turn. Offline, each of them sees the state as it was given. */
export async function invoke(source: string, eventFile: string, flags: InvokeFlags): Promise<void> {
  if ([eventFile, ...(flags.state ?? [])].filter((file) => file === "-").length > 1) {
    throw new Error('standard input can be read only once, but "-" is given twice');
  }
  const functions = await loadFunctions([source], flags.set);
  const triggers = await readTriggers(eventFile, flags.namespace);
  const { namespace, ...cluster } = flags.state
    ? await offline(functions, flags.state, flags.namespace ?? triggers[0]?.data.namespace ?? "default")
    : await live(flags);
  const runtime = { ...cluster, log: loggerFor(flags) };

  const failures: string[] = [];
  for (const trigger of triggers) {
    const data = { ...trigger.data, namespace: trigger.data.namespace ?? namespace };
    const reply = await runTrigger(functions, { ...trigger, data }, runtime);
    const { writes = [], message, reason } = reply.data;
    const event = structuredEvent({ ...reply, data: fitReplyData(reply.data) });
    if (!flags.output) printLines(writes.length > 0 ? writes.map(describeWrite) : ["no writes"]);
    printJson(flags.output ? { dryRun: !runtime.writer, writes, reply: event } : event);
    if (reply.type === EventType.reconcileFailed) failures.push(`${describeRef(reply.data)}: ${message ?? reason}`);
  }
  if (failures.length > 0) throw new Error(failures.join("; "));
}

/** All are checked before any is run. */
async function readTriggers(file: string, namespace: string | undefined): Promise<Trigger[]> {
  const events = (await readDocuments(file)).flat();
  const name = file === "-" ? "standard input" : file;
  if (events.length === 0) throw new Error(`${name} holds no event`);
  return events.map((event, index) => {
    try {
      const trigger = parseTrigger(withNumbersAsText(event));
      const { namespace: named = namespace } = trigger.data;
      if (namespace && named !== namespace) throw new Error(`it is for the namespace "${named}", not "${namespace}"`);
      return trigger;
    } catch (cause) {
      throw new Error(`${name}${events.length > 1 ? `, event ${index + 1}` : ""}: ${messageOf(cause)}`, { cause });
    }
  });
}

/** YAML reads `specversion: 1.0` and `id: 7` as numbers. */
function withNumbersAsText(event: unknown): unknown {
  if (!isRecord(event)) return event;
  const { specversion, id } = event;
  return {
    ...event,
    specversion: specversion === 1 ? "1.0" : specversion,
    id: Number.isSafeInteger(id) ? `${id}` : id,
  };
}

async function offline(functions: FunctionDefinition[], files: string[], namespace: string): Promise<Cluster> {
  const kinds = functions.flatMap(({ owns, manages, reads }) => [...owns, ...manages, ...reads]);
  const options = { crds: functions.flatMap(withCompanions).map(generateCrd), kinds, namespace };
  return { reader: new OfflineCluster(await readManifests(files), options), namespace };
}

async function live(flags: InvokeFlags): Promise<Cluster> {
  const client = await connect(flags);
  return { reader: client, writer: flags.dryRun ? undefined : client, namespace: flags.namespace ?? client.namespace };
}
