/** A command line that a POSIX shell splits into exactly these words. */
export function forShell(...words: string[]): string {
  return words.map((word) => (/^[\w./:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}
