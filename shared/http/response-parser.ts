export interface HttpResponse {
  status: number;
  /** Names are in lower case, and the values of a repeated one are joined by commas. */
  headers: Record<string, string>;
  body: Buffer;
}

const MAX_HEAD_BYTES = 64 * 1024;
const STATUS_LINE = /^HTTP\/1\.([01]) ([1-9]\d\d)(?: |$)/;
const NOTHING = Buffer.alloc(0);

type Part = "head" | "body" | "chunk size" | "chunk" | "chunk end" | "trailer" | "rest" | "done";

/** Reads one HTTP/1.1 response from the bytes of a connection, however they are split. It throws on anything else. */
export class ResponseParser {
  /** Once the response is whole: whether the connection is fit for another request. */
  reusable = false;
  readonly #maxBodyBytes: number;
  readonly #chunks: Buffer[] = [];
  #status = 0;
  #headers: HttpResponse["headers"] = {};
  #expected: Part = "head";
  #unread: Buffer = NOTHING;
  #missing = 0;
  #size = 0;

  constructor(maxBodyBytes = Number.POSITIVE_INFINITY) {
    this.#maxBodyBytes = maxBodyBytes;
  }

  /** Gives the response when these bytes complete it. It keeps them, so they must not be overwritten. */
  feed(bytes: Buffer): HttpResponse | undefined {
    this.#unread = this.#unread.length > 0 ? Buffer.concat([this.#unread, bytes]) : bytes;
    while (this.#expected !== "done") {
      const next = this.#unread.length > 0 ? this.#step() : undefined;
      if (!next) return undefined;
      this.#expected = next;
    }
    // Whatever follows would be taken for the answer to the next request.
    if (this.#unread.length > 0) this.reusable = false;
    return this.#response();
  }

  /** The connection has closed, which completes only a response that gave no length. */
  end(): HttpResponse | undefined {
    return this.#expected === "rest" ? this.#response() : undefined;
  }

  /** Consumes one part, and tells which comes next. Undefined when it needs more bytes. */
  #step(): Part | undefined {
    const part = this.#expected;
    if (part === "body" || part === "chunk" || part === "rest") {
      const bytes = this.#unread.subarray(0, this.#missing);
      this.#unread = this.#unread.subarray(bytes.length);
      this.#missing -= bytes.length;
      this.#size += bytes.length;
      if (this.#size > this.#maxBodyBytes) {
        throw new Error(`the answer is larger than ${this.#maxBodyBytes / 1024 / 1024} MiB`);
      }
      this.#chunks.push(bytes);
      return this.#missing > 0 ? part : part === "body" ? "done" : "chunk end";
    }
    const text = this.#textUpTo(part === "head" ? "\r\n\r\n" : "\r\n");
    if (text === undefined) return undefined;
    if (part === "head") return this.#readHead(text);
    if (part === "trailer") return text ? "trailer" : "done";
    if (part === "chunk end" && !text) return "chunk size";
    if (part === "chunk end" || !/^[0-9a-f]{1,12}[ \t]*(;|$)/i.test(text)) throw malformed("a chunk's size is wrong");
    this.#missing = Number.parseInt(text, 16);
    return this.#missing > 0 ? "chunk" : "trailer";
  }

  #textUpTo(end: string): string | undefined {
    const index = this.#unread.indexOf(end, 0, "latin1");
    if ((index < 0 ? this.#unread.length : index) > MAX_HEAD_BYTES) throw malformed("its headers are too long");
    // Without this, a server of another protocol would be waited for until the time is up.
    if (index < 0 && this.#expected === "head" && !"HTTP/".startsWith(this.#unread.toString("latin1", 0, 5))) {
      throw malformed("it has no status line");
    }
    if (index < 0) return undefined;
    const text = this.#unread.toString("latin1", 0, index);
    this.#unread = this.#unread.subarray(index + end.length);
    return text;
  }

  #readHead(head: string): Part {
    const lines = head.split("\r\n");
    const [, minor, code] = STATUS_LINE.exec(lines.shift() ?? "") ?? [];
    if (!code) throw malformed("it has no status line");
    this.#status = Number(code);
    if (this.#status < 200) return "head";
    const headers: HttpResponse["headers"] = Object.create(null);
    for (const line of lines) {
      const colon = line.indexOf(":");
      if (colon < 1) throw malformed("a header has no name");
      const name = line.slice(0, colon).toLowerCase();
      const value = line.slice(colon + 1).trim();
      headers[name] = name in headers ? `${headers[name]}, ${value}` : value;
    }
    this.#headers = headers;
    const { connection = "", "content-length": length, "transfer-encoding": encoding } = headers;
    this.reusable = minor === "1" && !/\bclose\b/i.test(connection);
    if (this.#status === 204 || this.#status === 304) return "done";
    if (encoding !== undefined) {
      if (encoding.toLowerCase() !== "chunked" || length !== undefined) throw malformed("its length is ambiguous");
      return "chunk size";
    }
    if (length === undefined) {
      this.reusable = false;
      this.#missing = Number.POSITIVE_INFINITY;
      return "rest";
    }
    if (!/^\d{1,15}$/.test(length)) throw malformed("its length is ambiguous");
    this.#missing = Number(length);
    return this.#missing > 0 ? "body" : "done";
  }

  #response(): HttpResponse {
    const [first = NOTHING] = this.#chunks;
    const body = this.#chunks.length > 1 ? Buffer.concat(this.#chunks) : first;
    return { status: this.#status, headers: this.#headers, body };
  }
}

function malformed(why: string): Error {
  return new Error(`the answer is not HTTP/1.1: ${why}`);
}
