/** A time for a file's name, such as 20260102T030405Z. */
export function timestamp(time: number = Date.now()): string {
  return new Date(time).toISOString().replace(/[-:]|\.\d+/g, "");
}
