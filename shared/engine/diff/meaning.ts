// Compares values by what they mean, so that `1000m` for `1`, or one instant in two zones, causes no write.
import { canonicalJson, isRecord } from "../../json.ts";
import { fieldPath } from "../../text.ts";

type Path = readonly (string | number)[];

/** Whatever is under these keys is somebody's text, however much it looks like a time or a quantity. */
const TEXT = new Set(["data", "binaryData", "stringData", "labels", "annotations", "matchLabels", "env"]);
const QUANTITY_MAPS = new Set(["limits", "requests", "hard", "used", "capacity", "allocatable", "overhead"]);
/** Another kind's `limits.version` is text, so only the keys that Kubernetes has for resources and quotas count. */
const RESOURCE_NAME =
  /^(cpu|memory|(ephemeral-)?storage|pods|services|secrets|configmaps|persistentvolumeclaims|replicationcontrollers|resourcequotas)$|^(hugepages-|(requests|limits|services)\.)|\//;
const QUANTITY_FIELDS = new Set(["sizeLimit", "averageValue", "divisor"]);

const QUANTITY = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d{1,2}))?$/;
const DECIMAL_POWERS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const INSTANT = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[+-]\d\d:\d\d)$/;

/** One spelling for each amount: `1Gi`, `1024Mi` and `1073741824` give the same text. */
function canonicalQuantity(text: string): string | undefined {
  const match = QUANTITY.exec(text);
  if (!match) return undefined;
  const [, sign, whole = "", fraction = "", binary, decimal, exponent] = match;
  let digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? "KMGTPE".indexOf(binary) + 1 : 0);
  let power = (DECIMAL_POWERS[decimal ?? ""] ?? Number(exponent ?? 0)) - fraction.length;
  if (digits === 0n) return "0";
  for (; digits % 10n === 0n; power++) digits /= 10n;
  return `${sign === "-" ? "-" : ""}${digits}e${power}`;
}

function canonicalInstant(text: string): string | undefined {
  const [, seconds, fraction = "", zone] = INSTANT.exec(text) ?? [];
  const time = Date.parse(`${seconds}${zone}`);
  return Number.isNaN(time) ? undefined : `@${time / 1000}.${fraction.replace(/0+$/, "")}`;
}

function scalarMeaning(value: unknown, path: Path): unknown {
  if (typeof value !== "string" && typeof value !== "number") return value;
  if (path.some((key) => TEXT.has(String(key)))) return value;
  const key = String(path.at(-1));
  if (QUANTITY_FIELDS.has(key) || (QUANTITY_MAPS.has(String(path.at(-2))) && RESOURCE_NAME.test(key))) {
    return canonicalQuantity(String(value)) ?? value;
  }
  const mayBeTime = path[0] === "status" || /(^time|Time|Timestamp|At)$/.test(key);
  return (mayBeTime && canonicalInstant(String(value))) || value;
}

/** A form in which equal meanings are equal values. `path` says where in its object the value stands. */
export function meaningOf(value: unknown, path: Path = []): unknown {
  if (Array.isArray(value)) return value.map((item, index) => meaningOf(item, [...path, index]));
  if (!isRecord(value)) return scalarMeaning(value ?? undefined, path);
  const present = Object.entries(value).filter(([, item]) => item !== undefined && item !== null);
  return Object.fromEntries(present.map(([key, item]) => [key, meaningOf(item, [...path, key])]));
}

export function sameMeaning(a: unknown, b: unknown, path: Path = []): boolean {
  return canonicalJson(meaningOf(a, path)) === canonicalJson(meaningOf(b, path));
}

/** The smallest merge patch from `before` to `after`, or undefined if they mean the same. */
export function patchBetween(before: unknown, after: unknown, path: Path = []): unknown {
  if (!isRecord(before) || !isRecord(after)) return sameMeaning(before, after, path) ? undefined : (after ?? null);
  const changes = [...new Set([...Object.keys(before), ...Object.keys(after)])]
    .map((key) => [key, patchBetween(own(before, key), own(after, key), [...path, key])])
    .filter(([, change]) => change !== undefined);
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

function own(record: Record<string, unknown>, key: string): unknown {
  return Object.hasOwn(record, key) ? record[key] : undefined;
}

export function patchedFields(patch: unknown, path: Path = []): string[] {
  if (!isRecord(patch) || Object.keys(patch).length === 0) return [fieldPath(path)];
  return Object.entries(patch).flatMap(([key, value]) => patchedFields(value, [...path, key]));
}

export interface Difference {
  field: string;
  /** The list has the same items in another order. */
  reordered?: boolean;
}

/** Where `live` lacks what `wanted` asks for. Fields that only `live` has are the server's defaults or other people's. */
export function differences(wanted: unknown, live: unknown, path: Path = []): Difference[] {
  if (wanted === undefined || wanted === null) return [];
  if (isRecord(wanted)) {
    const other = isRecord(live) ? live : {};
    return Object.entries(wanted).flatMap(([key, item]) => differences(item, own(other, key), [...path, key]));
  }
  if (Array.isArray(wanted)) return listDifferences(wanted, Array.isArray(live) ? live : [], path);
  // The server leaves out false, 0 and "" in built-in kinds.
  const same = live === undefined ? !wanted : scalarMeaning(wanted, path) === scalarMeaning(live, path);
  return same ? [] : [{ field: fieldPath(path) }];
}

function listDifferences(wanted: unknown[], all: unknown[], path: Path): Difference[] {
  // Named items that others added, such as an injected container, are theirs.
  const names = wanted.map((item) => (isRecord(item) ? item.name : undefined));
  const live = names.every(Boolean) ? all.filter((item) => isRecord(item) && names.includes(item.name)) : all;
  const field = fieldPath(path);
  if (wanted.length !== live.length) return [{ field }];
  const found = wanted.flatMap((item, index) => differences(item, live[index], [...path, index]));
  if (found.length === 0) return found;
  const unmatched = [...live];
  const reordered = wanted.every((item) => {
    const index = unmatched.findIndex((other) => differences(item, other, [...path, 0]).length === 0);
    return index >= 0 && unmatched.splice(index, 1);
  });
  return reordered ? [{ field, reordered }] : found;
}
