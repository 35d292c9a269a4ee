import { expect, test } from "vitest";
import * as library from "../../../lib";
import { stored } from "./program";
import released from "./stack.json";

test("a stack that version 0.1.0 deployed keeps its addresses, triggers and stored inputs, so its plan is empty", () => {
  expect(stored(library)).toEqual(released);
});
