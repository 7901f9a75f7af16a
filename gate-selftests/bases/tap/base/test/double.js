const test = require("tape");
const double = require("../double.js");

test("doubles", (t) => {
  t.equal(double(2), 4);
  t.equal(double(3), 6);
  t.end();
});

test("keeps zero", (t) => {
  t.equal(double(0), 0);
  t.end();
});
