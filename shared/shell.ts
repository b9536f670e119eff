import { printable } from "./text.ts";

/** One word for a shell. What a terminal must not be sent is spelled as bytes, so that the word is still exact. */
export function quote(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (printable(word) === word) return `'${word.replaceAll("'", "'\\''")}'`;
  const spell = (byte: number): string => {
    const character = String.fromCharCode(byte);
    return /[\w ./-]/.test(character) ? character : `\\${byte.toString(8).padStart(3, "0")}`;
  };
  return `$'${[...Buffer.from(word)].map(spell).join("")}'`;
}

/** A command line that a shell splits into exactly these words. */
export function forShell(...words: string[]): string {
  return words.map(quote).join(" ");
}
