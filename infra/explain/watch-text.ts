import { describeRef } from "../../shared/kube/objects.ts";
import { duration } from "./labels.ts";
import type { Explanation } from "./model.ts";
import { renderText } from "./text.ts";
import type { WatchEvent } from "./watch.ts";

/** Turns events into lines that only ever append, so that they read the same in a terminal and in a log. */
export function watchRenderer(): (event: WatchEvent) => string[] {
  const told = new Set<string>();
  const isNew = (text: string): boolean => !told.has(text) && Boolean(told.add(text));
  /** The tree each time, but a cause or a warning only once. */
  const news = (explanation: Explanation): Explanation => ({
    ...explanation,
    causes: explanation.causes.filter(({ id, code, summary }) => code !== "InProgress" && isNew(`${id} ${summary}`)),
    warnings: explanation.warnings.filter(isNew),
    unknown: explanation.unknown.filter(({ what }) => isNew(what)),
    tree: withoutCauses(explanation.tree, explanation.causes.find(({ code }) => code === "InProgress")?.id),
  });
  return (event) => {
    const time = new Date(event.at).toTimeString().slice(0, 8);
    switch (event.event) {
      case "changed": {
        const [first, ...rest] = renderText(news(event.explanation));
        const waiting = event.explanation.state === "live" ? ["", "Waiting for it to be deleted."] : [];
        return [`${time} ${first}`, ...[...rest, ...waiting].map((line) => line && `         ${line}`)];
      }
      case "stageDone": {
        const took = event.seconds === undefined ? "" : ` after ${span(event.seconds)}`;
        return [`${time} stage ${event.stage} of ${describeRef(event.parent)} ended${took}`];
      }
      case "interrupted":
        return [`${time} ${event.reason}; trying again`];
      case "resumed":
        return [`${time} the API server answers again`];
      case "gone": {
        const took = event.seconds === undefined ? "" : `, ${span(event.seconds)} after its deletion began`;
        return [`${time} ${describeRef(event.object)} is gone${took}`];
      }
    }
  };
}

function withoutCauses(node: Explanation["tree"], id: number | undefined): Explanation["tree"] {
  const children = node.children.map((child) => withoutCauses(child, id));
  return { ...node, cause: node.cause === id ? undefined : node.cause, children };
}

function span(seconds: number): string {
  return seconds < 1 ? `${seconds}s` : duration(seconds * 1000);
}
