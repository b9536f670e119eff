import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { z } from "zod";
import { isOwnAttribute } from "../../../shared/events/index.ts";
import { tryParseJson } from "../../../shared/json.ts";
import { describeIssues } from "../../../shared/text.ts";
import { readToken } from "../../token-file.ts";

/** How to address a sink, beyond its URL. */
export interface SinkBinding {
  /** Added to every event. */
  extensions?: Record<string, string>;
  /** Every authority to trust, in PEM. Node's own when absent. */
  ca?: string[];
  /** Read for each event, because the token in it is rotated. */
  tokenFile?: string;
}

const MOUNTS = { token: "/oidc/token", certificates: "/knative-custom-certs" };
const PEM = "-----BEGIN CERTIFICATE-----";

const overridesSchema = z.strictObject({
  extensions: z.record(z.string(), z.union([z.string(), z.int(), z.boolean()]).transform(String)).nullish(),
});

/** What a Knative SinkBinding has put into this Pod, if anything. */
export function readSinkBinding(env: NodeJS.ProcessEnv, givenTokenFile?: string, mounts = MOUNTS): SinkBinding {
  const tokenFile = givenTokenFile ?? (existsSync(mounts.token) ? mounts.token : undefined);
  if (tokenFile) readToken(tokenFile);
  return { extensions: readOverrides(env.K_CE_OVERRIDES), ca: readAuthorities(env, mounts.certificates), tokenFile };
}

function readOverrides(text: string | undefined): Record<string, string> {
  if (!text?.trim()) return {};
  const json = tryParseJson(text);
  if (json === undefined) throw new Error("K_CE_OVERRIDES is not JSON");
  const overrides = overridesSchema.nullable().safeParse(json);
  if (!overrides.success) throw new Error(`K_CE_OVERRIDES is invalid: ${describeIssues(overrides.error)}`);
  const given = Object.entries(overrides.data?.extensions ?? {});
  // Knative admits capitals in these names, and its own senders lower them.
  const extensions = Object.fromEntries(given.map(([name, value]) => [name.toLowerCase(), value]));
  for (const name of Object.keys(extensions)) {
    if (!/^[a-z0-9]+$/.test(name)) throw new Error(`K_CE_OVERRIDES: "${name}" must be letters and digits`);
    if (isOwnAttribute(name)) throw new Error(`K_CE_OVERRIDES cannot set "${name}", which unmoor sets itself`);
  }
  return extensions;
}

function readAuthorities(env: NodeJS.ProcessEnv, folder: string): string[] | undefined {
  const inline = env.K_CA_CERTS?.trim();
  if (inline && !inline.includes(PEM)) throw new Error("K_CA_CERTS holds no certificate in PEM");
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: "utf8" }) : [];
  const added = [...(inline ? [inline] : []), ...names.flatMap((name) => certificatesIn(join(folder, name)))];
  if (added.length === 0) return undefined;
  // Naming any authority replaces Node's defaults, so those are named too.
  return [...new Set([...added, ...rootCertificates, ...certificatesIn(env.NODE_EXTRA_CA_CERTS ?? "")])];
}

function certificatesIn(file: string): string[] {
  const text = statSync(file, { throwIfNoEntry: false })?.isFile() ? readFileSync(file, "utf8") : "";
  return text.includes(PEM) ? [text] : [];
}
