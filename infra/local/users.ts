import { generateKeyPairSync, randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { FILES } from "./flags.ts";

const GROUPS = {
  admin: "system:masters",
  unmoor: "system:masters",
  nobody: "nobody",
  "system:kube-controller-manager": "controllers",
};

/** `admin` and `unmoor` may do everything. `nobody` may do nothing until a role is bound to it. */
export type LocalUser = "admin" | "unmoor" | "nobody";
export type Tokens = Record<keyof typeof GROUPS, string>;

/** Writes the key that signs ServiceAccount tokens, and a random token for each user. */
export function writeCredentials(folder: string): Tokens {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  writeFileSync(join(folder, FILES.signingKey), privateKey.export({ type: "sec1", format: "pem" }), { mode: 0o600 });
  const users = Object.entries(GROUPS).map(([name, group]) => ({
    name,
    group,
    token: randomBytes(24).toString("hex"),
  }));
  const rows = users.map(({ name, group, token }) => `${token},${name},${name},${group}\n`);
  writeFileSync(join(folder, FILES.tokens), rows.join(""), { mode: 0o600 });
  return Object.fromEntries(users.map(({ name, token }) => [name, token])) as Tokens;
}

/** Returns the new file's path. */
export function writeKubeconfig(folder: string, server: string, token: string): string {
  const name = "unmoor-local";
  const trust = server.startsWith("https:") && { "certificate-authority": join(folder, FILES.certificate) };
  const config = {
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name, cluster: { server, ...trust } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    "current-context": name,
  };
  const path = join(folder, `kubeconfig-${randomBytes(6).toString("hex")}`);
  writeFileSync(path, JSON.stringify(config, null, 2), { mode: 0o600 });
  return path;
}
