import { text } from "node:stream/consumers";
import { type ManualReport, manualReportSchema } from "../../shared/host/index.ts";
import { sendRequest } from "../../shared/http/index.ts";
import { tryParseJson, valueAt } from "../../shared/json.ts";
import { messageOf, truncate } from "../../shared/text.ts";

const TIMEOUT_MS = 300_000;

/** Calls the manual trigger under `base`. A pass that failed still has a report; anything else is thrown. */
export async function requestReconcile(
  base: URL,
  path: readonly string[],
  { dryRun, token }: { dryRun?: boolean; token?: string },
): Promise<{ ok: boolean; report: ManualReport }> {
  const url = new URL(base);
  url.pathname = `${base.pathname.replace(/\/+$/, "")}/reconcile/${path.map(encodeURIComponent).join("/")}`;
  if (dryRun) url.searchParams.set("dryRun", "true");
  const { status, body } = await post(url, token).catch((cause: unknown) => {
    throw new Error(`no answer from ${base.origin}: ${messageOf(cause)}; is unmoor serve or run listening there?`);
  });
  const answer = tryParseJson(body);
  const report = manualReportSchema.safeParse(answer);
  if (report.success) return { ok: status === 200, report: report.data };
  const message = valueAt(answer, ["message"]);
  const advice = status === 401 && !token ? "; give one with --token-file" : "";
  if (status >= 400 && typeof message === "string") throw new Error(`${message} (HTTP ${status})${advice}`);
  throw new Error(`${base.origin} did not answer as unmoor does: HTTP ${status} ${truncate(body, 200)}`);
}

/** This does not use `fetch`, which refuses some ports, such as 6000, that a function may well listen on. */
function post(url: URL, token: string | undefined): Promise<{ status: number; body: string }> {
  const request = { method: "POST", headers: { authorization: token && `Bearer ${token}` }, timeoutMs: TIMEOUT_MS };
  return sendRequest(url, request, async (response) => ({
    status: response.statusCode ?? 0,
    body: await text(response),
  }));
}
