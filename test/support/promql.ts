import { parser } from "@prometheus-io/lezer-promql";

/** Prometheus adds these to every series. */
const TARGET_LABELS = ["job", "instance"];
/** Values that appear only when something goes wrong. */
const OPEN_LABELS = ["code"];

export interface Sample {
  name: string;
  labels: Record<string, string>;
  value: number;
}

export async function scrape(url: string): Promise<Sample[]> {
  const text = await (await fetch(url)).text();
  return [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = "", value]) => ({
    name,
    labels: Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map((match) => match.slice(1))),
    value: Number(value),
  }));
}

export function total(samples: Sample[], name: string, labels: Record<string, string> = {}): number | undefined {
  const matching = samples.filter(
    (sample) => sample.name === name && Object.entries(labels).every(([key, value]) => sample.labels[key] === value),
  );
  return matching.length > 0 ? matching.reduce((sum, { value }) => sum + value, 0) : undefined;
}

/** What a query, and the text that shows its result, ask for that the samples do not have. */
export function faultsOf(given: string, text: string, samples: Sample[]): string[] {
  const query = given.replaceAll("$__rate_interval", "5m").replaceAll("$function", ".*");
  const faults = [];
  const grouped = [];
  const available = new Set(TARGET_LABELS);
  const spell = (node) => query.slice(node.from, node.to);
  parser.parse(query).iterate({
    enter({ type, node, from }) {
      if (type.isError) faults.push(`a syntax error at ${from}`);
      if (type.name === "GroupingLabels") grouped.push(...node.getChildren("LabelName").map(spell));
      if (type.name !== "VectorSelector") return;
      const name = spell(node.getChild("Identifier"));
      const series = samples.filter((sample) => sample.name === name);
      if (series.length === 0) faults.push(`no metric ${name}`);
      for (const { labels } of series) for (const label of Object.keys(labels)) available.add(label);
      for (const matcher of node.getChild("LabelMatchers")?.getChildren("UnquotedLabelMatcher") ?? []) {
        const label = spell(matcher.getChild("LabelName"));
        const values = series.flatMap(({ labels }) => labels[label] ?? []);
        const patterns = OPEN_LABELS.includes(label) ? [".*"] : JSON.parse(spell(matcher.lastChild)).split("|");
        for (const pattern of patterns) {
          if (!values.some((value) => new RegExp(`^${pattern}$`).test(value))) faults.push(`no ${label}=${pattern}`);
        }
      }
    },
  });
  const shown = [...text.matchAll(/\{\{\s*(?:\$labels\.)?(\w+)\s*\}\}/g)].map(([, label]) => label);
  return [
    ...faults,
    ...grouped.filter((label) => !available.has(label)).map((label) => `no label ${label}`),
    ...shown.filter((label) => !grouped.includes(label)).map((label) => `the result has no label ${label}`),
  ];
}
