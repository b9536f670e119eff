import { styleText } from "node:util";
import { printable } from "../../shared/text.ts";

type Style = Parameters<typeof styleText>[0];

const STYLES = {
  note: "gray",
  you: "magenta",
  event: "cyan",
  object: "yellow",
  stage: "green",
  crash: "red",
  check: "green",
} as const satisfies Record<string, Style>;

/** The demo's output: in colour on a terminal, and the same lines without it anywhere else. */
export class Screen {
  readonly #started = performance.now();
  readonly #colour = process.stdout.isTTY && process.stdout.hasColors();
  /** Whether to show every event and object, or only the outline. */
  detailed = true;

  heading(text: string): void {
    process.stdout.write(`\n${this.#paint("bold", printable(text))}\n`);
  }

  line(topic: keyof typeof STYLES, text: string): void {
    if (!this.detailed && (topic === "event" || topic === "object" || topic === "stage")) return;
    const time = this.#paint("gray", `${((performance.now() - this.#started) / 1000).toFixed(1).padStart(6)}s`);
    const label = this.#paint(STYLES[topic], (topic === "note" ? "" : topic).padEnd(6));
    const stressed = topic === "stage" || topic === "crash";
    process.stdout.write(`${time}  ${label}  ${stressed ? this.#paint("bold", printable(text)) : printable(text)}\n`);
  }

  #paint(style: Style, text: string): string {
    return this.#colour ? styleText(style, text) : text;
  }
}
