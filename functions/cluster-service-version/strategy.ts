import { isName } from "./names.ts";
import { fitsLabel } from "./ownership.ts";
import type { Csv, Rule } from "./schema.ts";

/** One entry of `permissions` or `clusterPermissions`. */
export interface Permission {
  field: string;
  account: string;
  clusterWide: boolean;
  rules: Rule[];
}

export function permissionsOf({ spec }: Csv): Permission[] {
  return (["permissions", "clusterPermissions"] as const).flatMap((list) =>
    (spec.install.spec?.[list] ?? []).map(({ serviceAccountName, rules }, index) => ({
      field: `spec.install.spec.${list}[${index}]`,
      account: serviceAccountName,
      clusterWide: list === "clusterPermissions",
      rules: rules.map(plainRule),
    })),
  );
}

export function accountsOf(csv: Csv): string[] {
  return [...new Set(permissionsOf(csv).map(({ account }) => account))].sort();
}

/** As the API server would store it. Resources without a group are in the core group. */
export function plainRule({ verbs, apiGroups, resources, resourceNames, nonResourceURLs }: Rule): Rule {
  const groups = resources?.length && !apiGroups?.length ? [""] : apiGroups;
  const lists = { verbs, apiGroups: groups, resources, resourceNames, nonResourceURLs };
  return Object.fromEntries(Object.entries(lists).filter(([, values]) => values?.length));
}

/** Why `spec.install` cannot be carried out, if it cannot. */
export function strategyFault(csv: Csv): string | undefined {
  const { strategy, spec } = csv.spec.install;
  if (strategy !== "deployment")
    return `spec.install.strategy is ${JSON.stringify(strategy)}, and must be "deployment"`;
  if (!fitsLabel(csv)) return "metadata.name must have at most 63 characters, as it becomes the label olm.owner";
  for (const { field, account, rules } of permissionsOf(csv)) {
    if (!isName(account)) return `${field}.serviceAccountName is not a valid name`;
    for (const [index, { verbs, nonResourceURLs, ...resources }] of rules.entries()) {
      if (!verbs) return `${field}.rules[${index}] has no verbs`;
      const mixed = nonResourceURLs && Object.keys(resources).length > 0;
      if (mixed) return `${field}.rules[${index}] mixes resources with nonResourceURLs`;
    }
  }
  const names = spec?.deployments?.map(({ name }) => name) ?? [];
  const odd = names.findIndex((name, index) => !isName(name) || names.indexOf(name) < index);
  return odd < 0 ? undefined : `spec.install.spec.deployments[${odd}].name is not a valid name, or is used twice`;
}
