import { printable, summarize } from "../../shared/text.ts";
import { foldedChildren, labelOf, shortRef } from "./labels.ts";
import type { Explanation, TreeNode } from "./model.ts";

/** A Mermaid flowchart of the tree, its causes and what stays. */
export function renderMermaid(explanation: Explanation): string[] {
  const { tree, causes, stays, warnings, unknown } = explanation;
  const lines = ["flowchart TD"];
  let count = 0;
  const draw = (node: TreeNode): string => {
    const id = `n${count++}`;
    lines.push(`  ${id}[${text(labelOf(node, explanation))}]`);
    for (const child of foldedChildren(node)) lines.push(`  ${id} --> ${draw(child)}`);
    if (node.cause) lines.push(`  ${id} ==> cause${node.cause}`);
    return id;
  };
  const root = draw(tree);
  for (const { id, summary } of causes) lines.push(`  cause${id}[${text(`Cause ${id}: ${summary}`)}]:::cause`);
  const staying = stays.map(({ object }) => shortRef(object, explanation));
  const asides = [
    ...(staying.length > 0 ? [`Stays: ${summarize(staying, 10)}`] : []),
    ...warnings.map((warning) => `Warning: ${warning}`),
    ...(unknown.length > 0 ? [`Unknown: ${summarize(unknown.map(({ what }) => what))}`] : []),
  ];
  for (const [index, aside] of asides.entries()) lines.push(`  ${root} -.- aside${index}[${text(aside)}]`);
  return causes.length > 0 ? [...lines, "  classDef cause stroke:#c00,stroke-width:3px"] : lines;
}

/** Whatever Mermaid could read as syntax, Markdown or HTML becomes an entity code. */
function text(label: string): string {
  return `"${printable(label).replace(/[^\p{L}\p{N} .,/()-]/gu, (character) => `#${character.codePointAt(0)};`)}"`;
}
