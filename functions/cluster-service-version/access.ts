import { kinds } from "unmoor";
import { ALL } from "./group.ts";
import { belongsToOthers } from "./ownership.ts";
import type { Context, Csv, Rule } from "./schema.ts";

interface Subject {
  kind: string;
  name: string;
  namespace?: string;
}

/**
 * The rules that one of the CSV's accounts holds in a namespace, or in all. They are read rather than asked for with
 * SubjectAccessReviews, which are writes, see a predecessor's grants too, and wake nobody when the answer changes.
 */
export async function heldRules(csv: Csv, account: string, namespace: string, context: Context): Promise<Rule[]> {
  const { list, read } = context;
  const home = csv.metadata.namespace ?? "";
  const bindings = await Promise.all([
    list(kinds.ClusterRoleBinding),
    namespace === ALL ? [] : list(kinds.RoleBinding, {}, { namespace }),
  ]);
  const rules = bindings.flat().map(async (binding): Promise<Rule[]> => {
    const { metadata, subjects = [], roleRef } = binding;
    const applies = subjects.some((subject) => includes({ namespace: metadata.namespace, ...subject }, home, account));
    if (!applies || belongsToOthers(binding, csv)) return [];
    const role = await read(roleRef.kind === "Role" ? kinds.Role : kinds.ClusterRole, roleRef.name, { namespace });
    const all = role && !belongsToOthers(role, csv) ? (role.rules ?? []) : [];
    // A URL is in no namespace, so only a ClusterRoleBinding grants it.
    return all.filter((rule) => !metadata.namespace || !rule.nonResourceURLs?.length).map((rule) => ({ ...rule }));
  });
  return (await Promise.all(rules)).flat();
}

function includes({ kind, name, namespace }: Subject, home: string, account: string): boolean {
  if (kind === "ServiceAccount") return name === account && namespace === home;
  if (kind === "User") return name === `system:serviceaccount:${home}:${account}`;
  return ["system:authenticated", "system:serviceaccounts", `system:serviceaccounts:${home}`].includes(name);
}

/** Whether every request that `wanted` allows is allowed by one of `held`. */
export function covers(held: Rule[], wanted: Rule): boolean {
  const each = (values: string[] | undefined, rules: Rule[], test: Test, then: (left: Rule[]) => boolean): boolean =>
    (values?.length ? values : [""]).every((value) => then(rules.filter((rule) => test(rule, value))));
  const any = (left: Rule[]): boolean => left.length > 0;
  return each(wanted.verbs, held, hasVerb, (byVerb) =>
    wanted.nonResourceURLs?.length
      ? each(wanted.nonResourceURLs, byVerb, hasUrl, any)
      : each(wanted.apiGroups, byVerb, hasGroup, (byGroup) =>
          each(wanted.resources, byGroup, hasResource, (left) => each(wanted.resourceNames, left, hasName, any)),
        ),
  );
}

type Test = (rule: Rule, value: string) => boolean;

const hasVerb: Test = ({ verbs = [] }, verb) => verbs.includes("*") || verbs.includes(verb);
const hasGroup: Test = ({ apiGroups = [] }, group) => apiGroups.includes("*") || apiGroups.includes(group);
const hasName: Test = ({ resourceNames = [] }, name) => resourceNames.length === 0 || resourceNames.includes(name);
const hasResource: Test = ({ resources = [] }, resource) =>
  ["*", resource, resource.replace(/^[^/]*\//, "*/")].some((spelling) => resources.includes(spelling));
const hasUrl: Test = ({ nonResourceURLs = [] }, url) =>
  nonResourceURLs.some((held) => (held.endsWith("*") ? url.startsWith(held.replace(/\*+$/, "")) : held === url));
