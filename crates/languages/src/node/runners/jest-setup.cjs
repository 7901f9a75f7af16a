const { afterAll, expect } = require("@jest/globals");

const { watchFile } = jest.requireActual("./canary.cjs");
const { matchers } = globalThis[Symbol.for("$$jest-matchers-object")];
watchFile({ assert: require("node:assert"), expect, matchers, afterAll, scope: globalThis });
