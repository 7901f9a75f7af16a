const assert = require("node:assert");
const test = require("node:test");
const { label } = require("../lib/label.js");
const { expected } = require("../../tests/labels.js");

test("labels a discount", () => assert.equal(label(10), expected));
test("has no other suite's variables", () => assert.equal(process.env.CURRENCY, undefined));
