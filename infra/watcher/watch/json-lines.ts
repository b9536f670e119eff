/** The values in a stream of JSON lines, in batches. A last line without its newline was cut off, and is dropped. */
export async function* jsonLines(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<unknown[]> {
  const decoder = new TextDecoder();
  let partial = "";
  for await (const chunk of chunks) {
    const lines = decoder.decode(chunk, { stream: true }).split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    yield lines.filter((line) => line.trim()).map(parse);
  }
}

function parse(line: string): unknown {
  try {
    return JSON.parse(withoutManagedFields(line));
  } catch {
    // The parser's own message quotes the text, and annotations can hold a Secret's values.
    throw new Error("the stream has a line that is not JSON");
  }
}

const METADATA_EVENT = /^\{"type":"[A-Z]+","object":\{"kind":"PartialObjectMetadata",/;

/** Cuts the managed fields off a metadata event before it is parsed. They come last, are most of its size, and are not used. */
function withoutManagedFields(line: string): string {
  // Users' text cannot match: quotes inside a string are escaped, and no label or annotation has a list for a value.
  const start = line.endsWith("}]}}}") && METADATA_EVENT.test(line) ? line.indexOf(',"managedFields":[') : -1;
  return start < 0 ? line : `${line.slice(0, start)}}}}`;
}
