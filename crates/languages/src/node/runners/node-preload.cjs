// Loaded into each test file's process, before the delivery. A thread or a fork inherits the flag but not the channel.
if (process.env.GATE_REPORT_FD && require("node:worker_threads").isMainThread) {
  const assert = require("node:assert");
  const { send, failed } = require("./channel.cjs");
  const holders = { "node:test": [require("node:test"), ["test", "it", "describe"]] };
  const findings = require("./canary.cjs").watch({ assert, expects: () => [], holders });
  process.execArgv = process.execArgv.filter((option) => !option.includes(__dirname));

  const unreachedLine = require("./unreached.cjs")(process.argv[1]);
  let ranOut = false;
  process.once("beforeExit", () => (ranOut = true));
  // A plain script fails by throwing, whatever handler the delivery has installed.
  let threw = false;
  process.on("uncaughtExceptionMonitor", () => (threw = true));
  process.on("exit", () => {
    send({ canaries: findings() });
    const { hasTests, hasFinished } = module.exports;
    const caller = new Error().stack.split(/\n\s+at process\.exit .*\n/)[1]?.split("\n")[0] ?? "";
    if (threw && !hasTests) process.exitCode = 1;
    const line = ranOut && !hasTests && unreachedLine();
    if (line) {
      const message = "the script ended while it waited for a promise, and never reached this assertion";
      send({ case: { titles: ["the script"], outcome: failed({ message, stack: `at ${process.argv[1]}:${line}:1` }) } });
      process.exitCode = 1;
    }
    if (hasTests ? hasFinished : ranOut || caller.includes(`${process.argv[1]}:`)) send("end");
  });
}
