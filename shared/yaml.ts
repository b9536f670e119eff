// Where YAML needs more care than JSON: aliases in what is read, and unprintable characters in what is written.
import { type Document, isAlias, isCollection, isNode, isPair, isScalar, parseDocument } from "yaml";

const MAX_ALIAS_MIB = 8;
/** What a value counts for beside its text, since an empty list takes memory too. */
const NODE_BYTES = 16;

/**
 * Turns the documents of one file into plain data. A few aliases can make a small file stand for gigabytes, so they are
 * measured before they are followed.
 */
export class AliasBudget {
  #left = MAX_ALIAS_MIB * 2 ** 20;

  toJS(document: Document): unknown {
    this.#measure(document.contents, new Map());
    // The library's own limit counts aliases whatever their size, and misses those of empty lists.
    return document.toJS({ maxAliasCount: -1 });
  }

  /** The size of a node with its aliases written out. An anchor has no size until its node has ended. */
  #measure(node: unknown, anchors: Map<string, { size?: number }>): number {
    if (isPair(node)) return this.#measure(node.key, anchors) + this.#measure(node.value, anchors);
    if (!isNode(node)) return 0;
    if (isAlias(node)) return this.#spend(node.source, anchors.get(node.source));
    const anchor: { size?: number } = {};
    if (node.anchor) anchors.set(node.anchor, anchor);
    let size = NODE_BYTES + (isScalar(node) ? String(node.value).length : 0);
    if (isCollection(node)) for (const item of node.items) size += this.#measure(item, anchors);
    anchor.size = size;
    return size;
  }

  #spend(name: string, anchor?: { size?: number }): number {
    if (!anchor) throw new Error(`the alias *${name} has no anchor before it`);
    if (anchor.size === undefined) throw new Error(`the alias *${name} is circular`);
    this.#left -= anchor.size;
    if (this.#left < 0) throw new Error(`its aliases, such as *${name}, stand for more than ${MAX_ALIAS_MIB} MiB`);
    return anchor.size;
  }
}

/** The value of a text that holds one document. */
export function parseYamlValue(text: string, options: Parameters<typeof parseDocument>[1]): unknown {
  const document = parseDocument(text, options);
  if (document.errors[0]) throw document.errors[0];
  return new AliasBudget().toJS(document);
}

/** For text in double quotes. Kubernetes' parser refuses these characters, or takes them for line breaks. */
export function escapeUnprintable(text: string): string {
  const unprintable = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g;
  return text.replace(unprintable, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
