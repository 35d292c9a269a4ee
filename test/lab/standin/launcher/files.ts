import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

export const read = (file: string): string => readFileSync(file, "utf8");

/** Writes a file whole or not at all, with its folders. Returns its path. */
export function write(file: string, content: string | Buffer, mode = 0o600): string {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(`${file}.tmp`, content, { mode });
  renameSync(`${file}.tmp`, file);
  return file;
}

/** Returns a file's trimmed text, which `make` supplies the first time. */
export function readOrCreate(file: string, make: () => string): string {
  if (!existsSync(file)) write(file, make());
  return read(file).trim();
}
