// Mocha starts itself anew to give node its options, and forks workers for `--parallel`. Each gets a pipe to this process.
const childProcess = require("node:child_process");
const { send } = require("./channel.cjs");

const OWN_SCRIPT = /\/mocha\/(lib\/cli\/cli|lib\/nodejs\/worker|bin\/_mocha)(\.[cm]?js)?$/;

function relay(pipe) {
  let [key, unread] = [undefined, ""];
  pipe.setEncoding("utf8").on("data", (chunk) => {
    const lines = (unread + chunk).split("\n");
    unread = lines.pop();
    for (const line of lines) {
      key ??= line.split(" ")[0];
      send(line.startsWith(`${key} `) ? JSON.parse(line.slice(key.length)) : "forged");
    }
  });
}

// Tests may start mocha too, so only a call from mocha's own files counts.
function isCalledByMocha() {
  const caller = new Error().stack.split("\n")[3] ?? "";
  return /\/(mocha\/bin|workerpool)\//.test(caller);
}

module.exports = function watchChildren(preload) {
  const { spawn, fork } = childProcess;
  const withPipe = (options, stdio) => ({
    ...options,
    stdio: [...stdio, "pipe"],
    env: { ...(options?.env ?? process.env), GATE_REPORT_FD: String(stdio.length) },
  });
  const watched = (child) => {
    relay(child.stdio.at(-1));
    return child;
  };
  childProcess.spawn = function (...given) {
    const [program, words, options] = given;
    const isMocha = Array.isArray(words) && words.some((word) => OWN_SCRIPT.test(word)) && isCalledByMocha();
    if (!isMocha) return spawn.apply(this, given);
    return watched(spawn(program, [preload, ...words], withPipe(options, [0, 1, 2])));
  };
  childProcess.fork = function (...given) {
    const [script, words, options] = given;
    if (!OWN_SCRIPT.test(script) || !isCalledByMocha()) return fork.apply(this, given);
    const execArgv = [preload, ...(options?.execArgv ?? process.execArgv)];
    return watched(fork(script, words, withPipe({ ...options, execArgv }, [0, 1, 2, "ipc"])));
  };
  require("node:module").syncBuiltinESMExports();
};
