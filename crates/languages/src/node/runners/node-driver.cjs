// Runs each test file in a process of its own, as `node --test` does, and relays what its reporter says.
// Unlike `node --test`, it can tell a file that ran to its end from one that quit.
const { spawn } = require("node:child_process");
const { existsSync } = require("node:fs");
const { availableParallelism } = require("node:os");
const { send, failed } = require("./channel.cjs");
const { files, options } = require("./request.json");

function runFile(file) {
  const own = [`--require=${__dirname}/node-preload.cjs`, `--test-reporter=${__dirname}/node-reporter.cjs`];
  const env = { ...process.env, GATE_REPORT_FD: "3" };
  const child = spawn(process.execPath, [...own, ...options, `./${file}`], { env, stdio: ["ignore", 1, "pipe", "pipe"] });
  const state = { key: undefined, unread: "", complaint: "", ended: false, cases: 0, failures: 0 };
  send({ loading: file });
  child.stderr.on("data", (chunk) => {
    process.stderr.write(chunk);
    state.complaint = (state.complaint + chunk).slice(-8000);
  });
  child.stdio[3].setEncoding("utf8").on("data", (chunk) => {
    const lines = (state.unread + chunk).split("\n");
    state.unread = lines.pop();
    for (const line of lines) relay(file, line, state);
  });
  // A process that a test left running may hold the pipes open for ever.
  child.on("exit", () => setTimeout(() => child.stdio.forEach((stream) => stream?.destroy()), 1000).unref());
  return new Promise((resolve) => child.on("close", (status) => resolve(conclude(file, status, state))));
}

function relay(file, line, state) {
  state.key ??= line.split(" ")[0];
  if (!line.startsWith(`${state.key} `)) return send("forged");
  const event = JSON.parse(line.slice(state.key.length));
  if (event === "end") state.ended = true;
  else if (event.start) send({ start: { file, ...event.start } });
  else if (event.canaries) send(event);
  else if (event.case) {
    state.cases += 1;
    state.failures += event.case.outcome.failed ? 1 : 0;
    send({ case: { file, ...event.case } });
  }
}

function conclude(file, status, { complaint, ended, cases, failures }) {
  if (status !== 0) process.exitCode = 1;
  if (status !== 0 && !failures && (ended || !cases)) {
    const lines = complaint.trim().split("\n");
    const cause = lines.slice(Math.max(0, lines.findIndex((line) => /^\w*Error\b/.test(line)))).join("\n");
    const { failed: failure } = failed(cause || `it exited with ${status ?? "a signal"}`);
    send({ case: { file, titles: [], outcome: { failed: { ...failure, stack: complaint, context: complaint } } } });
  } else if (!ended) {
    return;
  } else if (!cases) {
    send({ case: { file, titles: ["the script"], outcome: "passed" } });
  }
  send({ done: file });
}

async function main() {
  const waiting = files.filter((file) => existsSync(file));
  const work = async () => {
    while (waiting.length) await runFile(waiting.shift());
  };
  await Promise.all(Array.from({ length: Math.max(1, availableParallelism() - 1) }, work));
  send("end");
}

main();
