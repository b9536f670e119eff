import { readFileSync } from "node:fs";
import { builtInFunctions } from "../../../functions/index.ts";
import { type FunctionDefinition, withSettings } from "../../../shared/definition/function.ts";
import { dependentKinds } from "../../../shared/engine/index.ts";
import { kindKey } from "../../../shared/kube/objects.ts";
import { builtInKinds } from "../../../shared/manifests/index.ts";
import { loadFunctions } from "../../loader/index.ts";
import { CASCADE_USERS } from "../hold-rules.ts";
import { toRules } from "../manifests/accounts.ts";
import { crdsOf, holdPolicyOf } from "../manifests/generate.ts";
import { describeFunction } from "../manifests/helm-values.ts";
import { toYaml, WATCHER } from "../manifests/index.ts";
import { WATCHER_EVENT_TYPES } from "../manifests/knative.ts";
import { createNamer, type Namer } from "../manifests/plurals.ts";
import { hostGrants, kindsOf, leaseGrants, watcherGrants, watchGrants } from "../manifests/rights.ts";
import { INSTALLED_LABEL } from "../put.ts";
import { valuesSchema } from "./values-schema.ts";

export async function chartFiles(): Promise<Record<string, string>> {
  const functions = await loadFunctions([...builtInFunctions.keys()]);
  const name = createNamer(functions, new Map());
  const deployed = functions.map((fn) => ({ fn, source: fn.name, builtIn: true, settings: [], derived: [] }));
  const descriptions = deployed.map((one) => [
    one.source,
    {
      ...describeFunction(one, name),
      rulesBySetting: rulesBySetting(one.fn, name),
      rulesByGroup: rulesByGroup(one.fn, name),
    },
  ]);
  const kinds = builtInKinds().map(({ group, kind, plural, namespaced }) => {
    const dependents = dependentKinds({ group, kind }).map((each) => ({ apiGroup: each.group, kind: each.kind }));
    return [kindKey({ group, kind }), { plural, namespaced, ...(dependents.length > 0 && { dependents }) }];
  });
  const facts = {
    watcherRules: toRules(watcherGrants([], name)),
    leaseRules: toRules(leaseGrants(WATCHER)),
    watcherEventTypes: WATCHER_EVENT_TYPES,
    installedLabel: INSTALLED_LABEL,
    cascadeUsers: CASCADE_USERS,
    holdPolicy: holdPolicyOf([]),
    kinds: Object.fromEntries(kinds),
    functions: Object.fromEntries(descriptions),
  };
  // A template can parse only a file with one document.
  const crds = crdsOf({ functions: deployed }).map((crd) => {
    const { kind } = (crd.spec as { names: { kind: string } }).names;
    return [`chart/crds/${kind.replace(/\B[A-Z]/g, "-$&").toLowerCase()}.yaml`, toYaml([crd])];
  });
  // A chart can read only the files in its own folder.
  const copy = (file: string): string => readFileSync(new URL(`../monitoring/${file}`, import.meta.url), "utf8");
  return {
    "chart/values.schema.json": `${JSON.stringify(valuesSchema(functions), null, 2)}\n`,
    ...Object.fromEntries(crds),
    "chart/generated/facts.yaml": toYaml([facts]),
    "chart/generated/alerts.yaml": copy("alerts.yaml"),
    "chart/generated/dashboard.json": copy("dashboard.json"),
  };
}

/** The rules that replace a function's own, and the watcher's for it, while a setting is on. Of several, the last by name counts. */
function rulesBySetting(fn: FunctionDefinition, name: Namer): Record<string, unknown> {
  const switchedOn = Object.entries(fn.configured ?? {}).map(([key, value]) => {
    const configured = { ...(fn.configured as object), [key]: true };
    return { key, on: value === false ? withSettings(fn, configured) : { ...fn, configured } };
  });
  return Object.fromEntries(
    switchedOn
      .filter(({ on }) => fn.grantsRights?.(on.configured) || kindsOf(on).length > kindsOf(fn).length)
      .map(({ key, on }) => [
        key,
        { rules: toRules(hostGrants([on], name)), watcherRules: toRules(watchGrants(kindsOf(on), name)) },
      ]),
  );
}

/** For each setting that lists API groups to manage, the rules that one of them adds. The chart replaces `_group_`. */
function rulesByGroup(fn: FunctionDefinition, name: Namer): Record<string, unknown> {
  const group = "_group_";
  const lists = Object.entries(fn.configured ?? {}).filter(([, value]) => Array.isArray(value));
  return Object.fromEntries(
    lists.flatMap(([key]) => {
      const probed = withSettings(fn, { ...(fn.configured as object), [key]: [group] });
      const [rules = [], watcherRules] = [hostGrants([probed], name), watchGrants(probed.manages, name)].map((grants) =>
        toRules(grants.filter((grant) => grant.group === group)),
      );
      return rules.length > 0 ? [[key, { rules, watcherRules }]] : [];
    }),
  );
}
