// Reports the tests of one file, from inside its process.
const preload = require("./node-preload.cjs");
const { send, failed } = require("./channel.cjs");

preload.hasTests = true;

function outcome(type, { skip, todo, details }) {
  const reason = (mark, word) => ({ skipped: { reason: typeof mark === "string" ? mark : word } });
  if (todo !== undefined && todo !== false) return reason(todo, "todo");
  if (type === "test:fail") return failed(details.error.cause ?? details.error);
  return skip !== undefined && skip !== false ? reason(skip, "") : "passed";
}

module.exports = async function* report(events) {
  // The names of the tests around the current one, as they begin to run and as their results come.
  const running = [];
  const around = [];
  for await (const { type, data } of events) {
    if (type === "test:dequeue") {
      running.splice(data.nesting, Infinity, data.name);
      send({ start: { titles: running } });
    } else if (type === "test:start") {
      around.splice(data.nesting, Infinity, data.name);
    } else if (type === "test:pass" || type === "test:fail") {
      const titles = [...around.slice(0, data.nesting), data.name];
      const result = outcome(type, data);
      const onlyHoldsTests = data.details.type === "suite" && result === "passed";
      if (onlyHoldsTests || data.details.error?.failureType === "subtestsFailed") continue;
      send({ case: { titles, outcome: result } });
      const word = result === "passed" ? result : Object.keys(result)[0];
      yield `${word}: ${titles.join(" > ")}\n${result.failed ? `${result.failed.stack}\n` : ""}`;
    } else if (type === "test:diagnostic" && /^(Error|Warning)/.test(data.message)) {
      process.stderr.write(`${data.message}\n`);
    } else if (type === "test:plan" && data.nesting === 0) {
      preload.hasFinished = true;
    }
  }
};
