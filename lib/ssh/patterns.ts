/** Whether the text fits a pattern in which `*` is any run of characters and `?` is one. */
export function fits(pattern: string, text: string): boolean {
  // Each host of a pool is compared with all patterns of a file, and most are plain names.
  if (!/[*?]/.test(pattern)) return pattern.toLowerCase() === text.toLowerCase();
  const source = pattern
    .replace(/[^\w*?]/g, "\\$&")
    .replaceAll("?", ".")
    .replace(/\*+/g, ".*");
  return new RegExp(`^${source}$`, "i").test(text);
}

/** OpenSSH's pattern lists: one pattern must fit, and none that is led by `!`. */
export function fitsList(patterns: readonly string[], text: string): boolean {
  const fitting = patterns.filter((pattern) => fits(pattern.replace(/^!/, ""), text));
  return fitting.length > 0 && !fitting.some((pattern) => pattern.startsWith("!"));
}
