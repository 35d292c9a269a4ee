/** Such as "a, b, c and 2 more". */
export function inBrief(names: readonly string[], most: number = 8): string {
  return `${names.slice(0, most).join(", ")}${names.length > most ? ` and ${names.length - most} more` : ""}`;
}

/** The items under each text that `textOf` gives, in the order in which the texts first come. */
export function grouped<T>(items: readonly T[], textOf: (item: T) => string | undefined): [string, T[]][] {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const text = textOf(item);
    if (text !== undefined) (groups.get(text) ?? groups.set(text, []).get(text)!).push(item);
  }
  return [...groups];
}
