const assert = require("node:assert");
const { total } = require("../src/cart.js");
const { discounted } = require("../src/discount.js");

it("adds up", () => assert.equal(total(prices), 60));

describe("discounted", () => {
  for (const [percent, rest] of [[10, 180], [50, 100]]) it(`takes ${percent} percent off`, () => assert.equal(discounted(200, percent), rest));
  it("refuses more than all", () => assert.throws(() => discounted(200, 101)));
});
