import { connect as connectPlain, isIP, type OnReadOpts, type Socket } from "node:net";
import { type ConnectionOptions, connect as connectTls, createSecureContext } from "node:tls";
import { type HttpResponse, ResponseParser } from "./response-parser.ts";

export interface HttpRequest {
  method: string;
  /** With its query, and already escaped. */
  path: string;
  headers: Record<string, string | undefined>;
  body?: string;
  /** Until the whole response has come. */
  timeoutMs: number;
  signal?: AbortSignal;
}

/** The server closed a pooled connection just as it was picked. */
export class StaleConnection extends Error {}

interface Connection {
  socket: Socket;
  /** Of the request in flight. */
  exchange?: { received(bytes: Buffer): void; closed(error?: NodeJS.ErrnoException): void };
}

const MAX_IDLE = 256;
/** Each read is copied out before the next, so all connections share it. */
const READ_BUFFER = Buffer.allocUnsafe(64 * 1024);

/**
 * Requests with whole responses, over kept-alive connections to one origin. Node's own client and undici take
 * two thirds more CPU for each, and undici another 35 ms and 20 MiB to load.
 */
export class Pool {
  readonly #origin: URL;
  readonly #tls?: ConnectionOptions;
  readonly #maxBodyBytes?: number;
  readonly #open = new Set<Connection>();
  #idle: Connection[] = [];
  #retired = false;

  constructor(origin: URL, { tls, maxBodyBytes }: { tls?: ConnectionOptions; maxBodyBytes?: number } = {}) {
    this.#origin = origin;
    this.#maxBodyBytes = maxBodyBytes;
    if (origin.protocol === "https:")
      this.#tls = { ...tls, secureContext: tls?.secureContext ?? createSecureContext(tls) };
  }

  send(request: HttpRequest): Promise<HttpResponse> {
    return new Promise((resolve, reject) => {
      const { signal, timeoutMs } = request;
      signal?.throwIfAborted();
      const text = serialize(request, this.#origin.host);
      const pooled = this.#idle.pop();
      const connection = pooled ?? this.#connect();
      const parser = new ResponseParser(this.#maxBodyBytes);
      let answering = false;

      const finish = (reusable: boolean): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
        this.#release(connection, reusable);
      };
      const fail = (error: unknown): void => {
        finish(false);
        reject(error);
      };
      const abort = (): void => fail(signal?.reason);
      const timer = setTimeout(() => {
        fail(new Error(`no answer within ${timeoutMs / 1000} s`));
        // What silenced this connection has most likely silenced the idle ones too.
        this.#closeIdle();
      }, timeoutMs);
      signal?.addEventListener("abort", abort);

      connection.exchange = {
        received(bytes) {
          answering = true;
          try {
            const response = parser.feed(bytes);
            if (!response) return;
            // A server may answer before it has read the whole request.
            finish(parser.reusable && connection.socket.writableLength === 0);
            resolve(response);
          } catch (error) {
            fail(error);
          }
        },
        closed(error) {
          const response = error ? undefined : parser.end();
          finish(false);
          if (response) return resolve(response);
          const cause = error ?? new Error(answering ? "the answer was cut off" : "the connection was closed");
          const reset = !error || error.code === "ECONNRESET" || error.code === "EPIPE";
          reject(pooled && reset && !answering ? new StaleConnection(cause.message) : cause);
        },
      };
      connection.socket.ref().write(text);
    });
  }

  /** Lets the requests in flight finish, and keeps no connection after that. */
  retire(): void {
    this.#retired = true;
    this.#closeIdle();
  }

  /** Fails the requests in flight. Later ones open new connections. */
  close(): void {
    this.#closeIdle();
    for (const { exchange } of this.#open) exchange?.closed(new Error("the client was closed"));
  }

  #connect(): Connection {
    const host = this.#origin.hostname.replace(/^\[|\]$/g, "");
    const port = Number(this.#origin.port || (this.#tls ? 443 : 80));
    const closed = (error?: Error): void => {
      if (connection.exchange) connection.exchange.closed(error);
      else this.#release(connection, false);
    };
    const onread: OnReadOpts = {
      buffer: READ_BUFFER,
      callback(size) {
        if (connection.exchange) connection.exchange.received(Buffer.from(READ_BUFFER.subarray(0, size)));
        else closed();
        return true;
      },
    };
    const address = { host, port, onread };
    const servername = this.#tls?.servername ?? (isIP(host) ? undefined : host);
    const socket = this.#tls ? connectTls({ ...this.#tls, ...address, servername }) : connectPlain(address);
    const connection: Connection = { socket };
    socket.setNoDelay(true).setKeepAlive(true, 1000);
    socket
      .on("error", closed)
      .on("end", closed)
      .on("close", () => closed());
    this.#open.add(connection);
    return connection;
  }

  #release(connection: Connection, reusable: boolean): void {
    connection.exchange = undefined;
    if (reusable && !this.#retired && this.#idle.length < MAX_IDLE) {
      connection.socket.unref();
      this.#idle.push(connection);
    } else if (this.#open.delete(connection)) {
      this.#idle = this.#idle.filter((other) => other !== connection);
      connection.socket.destroy();
    }
  }

  #closeIdle(): void {
    for (const connection of this.#idle) this.#release(connection, false);
  }
}

function serialize({ method, path, headers, body }: HttpRequest, host: string): string {
  if (!/^\/[!-~]*$/.test(path)) throw new Error("the request's path has a character that is not escaped");
  let head = `${method} ${path} HTTP/1.1\r\nhost: ${host}\r\n`;
  for (const name in headers) {
    const value = headers[name];
    if (value === undefined) continue;
    // The value is not quoted, as it may be a token.
    if (!/^[\w-]+$/.test(name) || !/^[\t -~]*$/.test(value)) {
      throw new Error(`the header ${JSON.stringify(name)} has a character that HTTP does not allow`);
    }
    head += `${name}: ${value}\r\n`;
  }
  return body === undefined ? `${head}\r\n` : `${head}content-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`;
}
