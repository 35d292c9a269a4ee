/** A whole number from the environment. */
export function setting(name: string, fallback: number): number {
  const text = process.env[name] || String(fallback);
  if (!/^\d{1,9}$/.test(text)) throw new Error(`${name} must be a whole number, and is "${text}".`);
  return Number(text);
}
