const { relative } = require("node:path");
const { send, failed } = require("./channel.cjs");
const { findingsIn } = require("./canary.cjs");

// With `failing`, a test that fails as it is expected to is reported as passed.
function outcome({ status, failing, failureMessages, failureDetails }) {
  if (status === "failed") return failed(failureMessages[0] ?? "failed", failureDetails?.[0]);
  if (status === "passed" && !failing) return "passed";
  return { skipped: { reason: failing ? "expected to fail" : status === "todo" ? "todo" : "" } };
}

module.exports = class {
  constructor({ collectCoverage }) {
    this.root = process.cwd();
    if (collectCoverage) send("coverage");
  }

  onTestFileStart({ path }) {
    send({ loading: relative(this.root, path) });
  }

  onTestCaseStart({ path }, { ancestorTitles, title }) {
    send({ start: { file: relative(this.root, path), titles: [...ancestorTitles, title] } });
  }

  onTestFileResult({ path }, { testResults, testExecError, failureMessage }) {
    const file = relative(this.root, path);
    for (const result of testResults) {
      send({ case: { file, titles: [...result.ancestorTitles, result.title], outcome: outcome(result) } });
    }
    const canaries = testExecError && findingsIn(`${testExecError.message}\n${testExecError.stack}`);
    if (canaries) send({ canaries });
    else if (testExecError && !String(testExecError.message).includes("must contain at least one test")) {
      const { failed: failure } = failed(testExecError.message ? testExecError : testExecError.stack);
      send({ case: { file, titles: [], outcome: { failed: { ...failure, stack: `${failureMessage}` } } } });
    }
    send({ done: file });
  }

  onRunComplete(_, { wasInterrupted }) {
    if (!wasInterrupted) send("end");
  }
};
