import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";

/** Milliseconds by program. */
export type CpuTimes = Record<string, number>;

const MS_PER_TICK = 10;

function processes() {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      const fields = readFileSync(`/proc/${Number(pid)}/stat`, "utf8")
        .replace(/.*\) /s, "")
        .split(" ");
      const args = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
      const name = args.find((arg) => ["run", "serve", "watch"].includes(arg)) ?? basename(args[0]);
      return { pid: Number(pid), parent: Number(fields[1]), name, ticks: Number(fields[11]) + Number(fields[12]) };
    } catch {
      // It is no process, or has ended.
      return [];
    }
  });
}

/** What this process, as "driver", and everything that it started have used so far. Linux only. */
export function cpuTimes(): CpuTimes {
  const all = processes();
  const family = all.filter(({ pid }) => pid === process.pid).map((own) => ({ ...own, name: "driver" }));
  for (const { pid } of family) family.push(...all.filter(({ parent }) => parent === pid));
  // The control plane's supervisors only wait.
  const working = family.filter(({ name }) => name !== basename(process.execPath));
  const times: CpuTimes = {};
  for (const { name, ticks } of working) times[name] = (times[name] ?? 0) + ticks * MS_PER_TICK;
  return times;
}
