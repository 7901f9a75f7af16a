import assert from "node:assert";
import { createRequire } from "node:module";
import { afterAll, beforeEach, chai, expect } from "vitest";

const { watchFile } = createRequire("/")("/run/gate/canary.cjs");
const alsoReplaced = [];
watchFile({ assert, expect, matchers: chai.Assertion.prototype, afterAll, scope: globalThis, alsoReplaced });

// Any hook can write to a test's result. Vitest itself turns a failure straight into a pass only for `fails`.
beforeEach(({ task }) => {
  let { state } = task.result;
  const set = (next) => {
    if (state === "fail" && next === "pass" && !task.fails) alsoReplaced.push("a failed test's result");
    state = next;
  };
  Object.defineProperty(task.result, "state", { get: () => state, set, enumerable: true, configurable: true });
});
