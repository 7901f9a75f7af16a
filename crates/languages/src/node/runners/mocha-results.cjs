// Turns the events of mocha's runner into one result for each test.
const { relative, resolve } = require("node:path");
const { send, failed } = require("./channel.cjs");
const { chosen } = require("./request.json");

// Tests may change the working folder.
const root = process.cwd();
const nameOf = (file) => relative(root, resolve(root, file));
const isChosen = (file) => !chosen.length || chosen.some((path) => `${nameOf(file)}/`.startsWith(`${path}/`));
const testsIn = (suite) => [...suite.tests, ...suite.suites.flatMap(testsIn)];
const fileOf = (node) => node && (node.file ?? fileOf(node.parent));
const titlesOf = (node) => (node.parent ? [...titlesOf(node.parent), String(node.title)] : []);
const placeOf = (node) => ({ file: nameOf(fileOf(node) ?? "."), titles: titlesOf(node) });
const isInside = (node, suite) => node === suite || (Boolean(node.parent) && isInside(node.parent, suite));
const skipped = (reason) => ({ skipped: { reason } });

function report(runner, onlyList) {
  const top = runner.suite;
  for (const key of ["suites", "tests"]) {
    top[key] = top[key].filter((node) => !node.file || isChosen(node.file));
  }
  const declared = testsIn(top);
  const matchesTheFilter = (test) => runner._grep.test(test.fullTitle()) !== Boolean(runner._invert);
  const reported = new Set();
  const failedHooks = new Map();
  // The latest result waits, since a hook after the test, or a late error, may still fail it.
  let latest;
  let openFile;

  function settle(test, outcome) {
    if (latest) send({ case: { ...placeOf(latest.test), outcome: latest.outcome } });
    latest = test && { test, outcome };
    if (test) reported.add(test.retriedTest?.() ?? test);
  }

  function enter(node) {
    const place = node && fileOf(node) ? placeOf(node) : undefined;
    if (place?.file !== openFile) {
      if (openFile) send({ done: openFile });
      if (place) send({ loading: place.file });
      openFile = place?.file;
    }
    if (place) send({ start: place });
  }

  const unreportedIn = (suite) => testsIn(suite).filter((test) => !reported.has(test) && matchesTheFilter(test));

  runner.on("start", () => {
    const kept = new Set(testsIn(top));
    const dropped = declared.filter((test) => !kept.has(test) && matchesTheFilter(test));
    dropped.forEach((test) => settle(test, skipped("another test has `.only`")));
    if (!onlyList) return;
    unreportedIn(top).forEach((test) => settle(test, skipped("")));
    settle();
    send("end");
    process.exit(0);
  });
  runner.on("suite", enter);
  runner.on("test", enter);
  runner.on("pass", (test) => settle(test, "passed"));
  runner.on("pending", (test) => test.type === "test" && settle(test, skipped("")));
  runner.on("fail", (node, error) => {
    const outcome = failed(withValues(error), error);
    if (node.type === "test" && node !== latest?.test) return settle(node, outcome);
    if (node.type === "hook") {
      outcome.failed.message += `\nin the ${node.originalTitle ?? node.title}`;
      if (!failedHooks.has(node.parent)) failedHooks.set(node.parent, outcome);
      const isBefore = String(node.title).startsWith('"before');
      if (isBefore && unreportedIn(node.parent).some((test) => !test.isPending())) return;
    }
    if (latest && (node.type !== "hook" || isInside(latest.test, node.parent))) {
      if (!latest.outcome.failed) latest.outcome = outcome;
    } else {
      send({ case: { file: nameOf(fileOf(node) ?? "."), titles: [], outcome } });
    }
  });
  // A hook that fails keeps the rest of its suite from running.
  runner.on("suite end", (suite) => {
    if (!failedHooks.has(suite)) return;
    unreportedIn(suite).forEach((test) => settle(test, test.isPending() ? skipped("") : failedHooks.get(suite)));
  });
  runner.on("end", () => {
    settle();
    enter();
  });
}

// Mocha shows the two values as a diff, where an assertion's message leaves them out or cuts them short.
function withValues(error) {
  if (!error?.showDiff || !error.message) return error;
  const show = (value) => require("node:util").inspect(value, { depth: 4, breakLength: 200 }).slice(0, 1000);
  const message = `${error.message}\nexpected: ${show(error.expected)}\nactual: ${show(error.actual)}`;
  return { name: error.name, message, stack: error.stack };
}

module.exports = { report, isChosen, nameOf };
