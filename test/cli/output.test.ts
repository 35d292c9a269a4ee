import { expect, test, vi } from "vitest";
import { hang, paint } from "../../lib/cli/output";

const terminal = { isTTY: true, columns: 50 };
const LONG = Array(12).fill("words").join(" ");

test("a terminal gets text wrapped under its first line, but a command whole; a pipe gets it as it is", () => {
  vi.stubEnv("TERM", "xterm");

  const lines = hang("note: ", `${LONG}\n$ ${LONG}`, terminal).split("\n");

  expect(lines).toEqual([
    expect.stringMatching(/^note: .{1,44}$/),
    expect.stringMatching(/^ {6}words/),
    `      $ ${LONG}`,
  ]);
  expect(hang("", LONG, {})).toBe(LONG);
});

test("colour is for a terminal without NO_COLOR, and what a host wrote cannot drive it", () => {
  vi.stubEnv("TERM", "xterm").stubEnv("NO_COLOR", "");
  expect([paint("red", "no", terminal), paint("red", "no", {})]).toEqual(["\x1b[31mno\x1b[0m", "no"]);
  vi.stubEnv("NO_COLOR", "1");
  expect(paint("red", "no", terminal)).toBe("no");
  expect(hang("", "a\x1b[2Jb", terminal)).toBe("a[2Jb");
});
