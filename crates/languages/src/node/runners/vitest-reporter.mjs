import { createRequire } from "node:module";
import { relative } from "node:path";

const require = createRequire(import.meta.url);
const { send, failed } = require("./channel.cjs");
const { findingsIn } = require("./canary.cjs");
const { setup } = require("./request.json");
const root = process.cwd();

const titlesOf = (task) => (task && !("filepath" in task) ? [...titlesOf(task.suite), task.name] : []);
const nodeOf = (task) => ({ file: relative(root, (task.file ?? task).filepath), titles: titlesOf(task) });

function failure(error) {
  const { failed: plain } = failed(error);
  // Vitest has put these through the source maps.
  const places = error?.stacks?.map(({ file, line }) => `${file}:${line}:0`).join("\n");
  return { failed: { ...plain, stack: places || plain.stack } };
}

// With `fails`, a test that fails as it is expected to has the state "pass".
function outcome({ result, mode, fails }) {
  if (result?.state === "fail") return failure(result.errors?.[0]);
  if (result?.state === "pass") return fails ? { skipped: { reason: "expected to fail" } } : "passed";
  if (mode === "todo") return { skipped: { reason: "todo" } };
  return mode === "skip" || result?.state === "skip" ? { skipped: { reason: result?.note ?? "" } } : undefined;
}

// Returns whether every test below `task` has a result.
function report(task) {
  if (task.type !== "suite") {
    const result = outcome(task);
    if (result) send({ case: { ...nodeOf(task), outcome: result } });
    return Boolean(result);
  }
  let isExplained = false;
  for (const error of task.result?.errors ?? []) {
    const canaries = findingsIn(String(error.message));
    send(canaries ? { canaries } : { case: { ...nodeOf(task), outcome: failure(error) } });
    isExplained ||= !canaries;
  }
  return task.tasks.map(report).every(Boolean) || isExplained;
}

export default class {
  onInit(vitest) {
    for (const project of vitest.projects) project.config.setupFiles.push(setup);
    // These choose tests by what git says has changed.
    Object.assign(vitest.config, { changed: false, related: undefined });
    if (vitest.config.coverage?.enabled) send("coverage");
  }

  onTestModuleQueued({ moduleId }) {
    send({ loading: relative(root, moduleId) });
  }

  onTestCaseReady({ task }) {
    send({ start: nodeOf(task) });
  }

  onTestModuleEnd({ moduleId }) {
    send({ done: relative(root, moduleId) });
  }

  onTestRunEnd(modules) {
    this.onFinished(modules.map(({ task }) => task));
  }

  // All that vitest 2 calls.
  onFinished(files = []) {
    if (this.hasReported) return;
    this.hasReported = true;
    if (files.map((file) => report(file) && Boolean(file.result)).every(Boolean)) send("end");
  }
}
