// The part of POSIX shell that the product's scripts use.

export type Part = { readonly isQuoted: boolean } & (
  | { readonly kind: "text"; readonly text: string }
  | { readonly kind: "variable"; readonly name: string; readonly operator?: string; readonly operand?: Word }
  | { readonly kind: "output"; readonly body: Command }
  | { readonly kind: "sum"; readonly expression: string }
);
export type Word = readonly Part[];

export function isWild(part: Part): boolean {
  return part.kind === "text" && !part.isQuoted && part.text.includes("*");
}

export interface Redirection {
  readonly descriptor: number;
  readonly operator: string;
  readonly target: Word;
}

export type Command =
  | {
      readonly kind: "simple";
      readonly assignments: readonly [string, Word][];
      readonly words: readonly Word[];
      /** The words, if none needs expanding. */
      readonly literal?: readonly string[];
    }
  | { readonly kind: "list" | "pipe"; readonly items: readonly Command[] }
  | { readonly kind: "&&" | "||"; readonly left: Command; readonly right: Command }
  | { readonly kind: "not" | "subshell" | "background"; readonly body: Command }
  | { readonly kind: "redirected"; readonly body: Command; readonly redirections: readonly Redirection[] }
  | { readonly kind: "if"; readonly condition: Command; readonly body: Command; readonly otherwise?: Command }
  | { readonly kind: "while"; readonly condition: Command; readonly body: Command }
  | { readonly kind: "for"; readonly name: string; readonly words: readonly Word[]; readonly body: Command }
  | { readonly kind: "case"; readonly word: Word; readonly arms: readonly { patterns: Word[]; body: Command }[] }
  | { readonly kind: "function"; readonly name: string; readonly body: Command };

/** A script needs something that the model lacks. It ends the run, since any made-up answer could hide a defect. */
export class NotModelled extends Error {}
