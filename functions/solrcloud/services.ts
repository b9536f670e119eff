import type { Manifest } from "unmoor";
import { labelsOf, maxPodsUnavailable, nameOf, optionsOf, PORT_NAME, portsOf, selectorOf } from "./cloud.ts";
import type { SolrCloud } from "./schema.ts";

export function service(cloud: SolrCloud, type: "common" | "headless"): Manifest {
  const { labels, annotations, sessionAffinity, sessionAffinityConfig } =
    optionsOf(cloud)[`${type}ServiceOptions`] ?? {};
  const port = portsOf(cloud.spec)[type === "common" ? "common" : "pod"];
  return {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name: nameOf(cloud, type), labels: labelsOf(cloud, labels, { "service-type": type }), annotations },
    spec: {
      selector: selectorOf(cloud),
      ports: [{ name: PORT_NAME, port, protocol: "TCP", targetPort: PORT_NAME }],
      sessionAffinity,
      sessionAffinityConfig,
      // Nodes have to find each other before any of them is ready.
      ...(type === "headless" && { clusterIP: "None", publishNotReadyAddresses: true }),
    },
  };
}

export function disruptionBudget(cloud: SolrCloud): Manifest {
  const limit = maxPodsUnavailable(cloud.spec);
  // A negative number means no limit, which a budget spells differently.
  const maxUnavailable = typeof limit === "number" && limit < 0 ? "100%" : limit;
  return {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { name: nameOf(cloud) },
    spec: { selector: { matchLabels: selectorOf(cloud) }, maxUnavailable },
  };
}
