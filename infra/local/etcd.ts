import { Agent } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { sendRequest } from "../../shared/http/index.ts";
import { tryParseJson, valueAt } from "../../shared/json.ts";

/**
 * etcd asks nobody for credentials, so it listens on sockets in the private folder and on no port. It insists on
 * `host:port` in a socket's URL, and takes that as a file name in its working folder.
 */
const CLIENT_SOCKET = "localhost:1";
const PEER_URL = "unix://localhost:2";
export const ETCD_URL = `unix://${CLIENT_SOCKET}`;

export const ETCD_FLAGS = [
  "--data-dir=etcd",
  "--unsafe-no-fsync",
  "--logger=zap",
  "--log-level=warn",
  `--listen-client-urls=${ETCD_URL}`,
  `--advertise-client-urls=${ETCD_URL}`,
  `--listen-peer-urls=${PEER_URL}`,
  `--initial-advertise-peer-urls=${PEER_URL}`,
  `--initial-cluster=default=${PEER_URL}`,
  // The only member still waits out an election timeout before it leads.
  "--heartbeat-interval=50",
  "--election-timeout=250",
];

/** etcd refuses to start when a variable repeats a flag, and the user's variables are meant for another etcd. */
export function etcdEnvironment(): NodeJS.ProcessEnv {
  const kept = Object.entries(process.env).filter(([name]) => !name.startsWith("ETCD_"));
  return { ...Object.fromEntries(kept), ...(process.arch === "arm64" && { ETCD_UNSUPPORTED_ARCH: "arm64" }) };
}

/** Discards all history before the current revision. */
export async function compactEtcd(folder: string): Promise<void> {
  // This write puts every version handed out so far in the past, so that each compaction has work to do.
  const written = await call(folder, "put", { key: Buffer.from("/unmoor/compacted").toString("base64") });
  await call(folder, "compaction", { revision: valueAt(written, ["header", "revision"]), physical: true });
}

function call(folder: string, method: string, body: unknown): Promise<unknown> {
  const connection = { socketPath: join(folder, CLIENT_SOCKET), agent: new Agent(), timeoutMs: 30_000 };
  const request = { ...connection, method: "POST", headers: {}, body: JSON.stringify(body) };
  return sendRequest(new URL(`http://localhost/v3/kv/${method}`), request, async (response) => {
    const answer = await text(response);
    if (response.statusCode !== 200) throw new Error(`etcd refused ${method}: ${answer.trim()}`);
    return tryParseJson(answer);
  });
}
