// Loaded before mocha's own command line, and so before the delivery. What a test starts never gets the channel.
// Node also loads it in the thread of a module loader, such as that of Plug'n'Play.
if (!require("node:worker_threads").isMainThread) return;
const assert = require("node:assert");
const { createRequire } = require("node:module");
const { pathToFileURL } = require("node:url");
const { send, failed } = require("./channel.cjs");
const { watch } = require("./canary.cjs");
const { report, isChosen, nameOf } = require("./mocha-results.cjs");
const request = require("./request.json");

const DEFINING = ["describe", "it", "suite", "test", "specify"];
const THROUGH_CHAI = {
  "chai's expect(1).to.equal(2)": (chai) => chai.expect(1).to.equal(2),
  "chai's expect([1]).to.eql([2])": (chai) => chai.expect([1]).to.eql([2]),
  "chai's assert.equal(1, 2)": (chai) => chai.assert.equal(1, 2),
};

process.execArgv = process.execArgv.filter((option) => !option.includes(__dirname));
require("./mocha-children.cjs")(`--require=${__dirname}/mocha-preload.cjs`);
const exported = require(request.mocha);
const Mocha = exported.prototype ? exported : exported.default;
const { Runner, Runnable, Suite } = Mocha;
const { loadFiles, loadFilesAsync, run, ui } = Mocha.prototype;
const inProject = createRequire(`${process.cwd()}/`);
const redefined = new Set();
let unloaded = 0;

// Every test has to run, whatever a suite asks for.
Suite.prototype.bail = function (...given) {
  return given.length ? this : false;
};

const interfaces = new WeakMap();
Mocha.prototype.ui = function (name) {
  interfaces.set(this, name);
  return ui.call(this, name);
};

// Returns what to call once `file` has loaded, with the error if it has failed to.
function beginLoading(mocha, file) {
  const { suite, options } = mocha;
  const counts = [suite.suites.length, suite.tests.length];
  let own = [];
  suite.once("pre-require", () => (own = DEFINING.map((name) => globalThis[name])));
  send({ loading: nameOf(file) });
  mocha.files = [file];
  return (...errors) => {
    const counted = errors.length > 0 && isChosen(file);
    if (counted) send({ case: { file: nameOf(file), titles: [], outcome: failed(errors[0]) } });
    send({ done: nameOf(file) });
    DEFINING.filter((name, at) => own[at] && own[at] !== globalThis[name]).forEach((name) => redefined.add(name));
    if (!errors.length) return;
    // A worker has only this file, and that is how its failure is counted.
    if (counted && options.isWorker) throw errors[0];
    unloaded += counted ? 1 : 0;
    [suite.suites.length, suite.tests.length] = counts;
    // The interface still takes a `describe` that has thrown for open.
    suite.removeAllListeners("pre-require");
    mocha.ui(interfaces.get(mocha));
  };
}

// Mocha gives up at the first file that fails to load. These load one at a time, and go on.
Mocha.prototype.loadFilesAsync = async function (...given) {
  const { files } = this;
  for (const file of files) {
    const finish = beginLoading(this, file);
    await loadFilesAsync.apply(this, given).then(() => finish(), finish);
  }
  this.files = files;
};

// Before version 7.1.
Mocha.prototype.loadFiles = function (then) {
  const { files } = this;
  for (const file of files) {
    const finish = beginLoading(this, file);
    try {
      loadFiles.call(this);
      finish();
    } catch (error) {
      finish(error);
    }
  }
  this.files = files;
  then?.();
};

async function passingThroughChai() {
  const passes = (attempt, chai) => {
    try {
      attempt(chai);
      return true;
    } catch {
      return false;
    }
  };
  try {
    const chai = await import(pathToFileURL(inProject.resolve("chai")).href);
    return Object.keys(THROUGH_CHAI).filter((name) => passes(THROUGH_CHAI[name], chai.default ?? chai));
  } catch {
    return [];
  }
}

let isRunning = false;
Mocha.prototype.run = function (done) {
  // A test may run a mocha of its own.
  if (isRunning) return run.call(this, done);
  isRunning = true;
  const { isWorker } = this.options;
  this.options.bail = false;
  const Reporter = this._reporter;
  this._reporter = function (runner, options) {
    // With `--parallel`, each worker reports its own files.
    if (!runner.isParallelMode?.()) report(runner, request.onlyList);
    return new Reporter(runner, options);
  };
  if (!loadFilesAsync) this.loadFiles(() => (this.loadFiles = () => {}));
  else Object.assign(Mocha.prototype, isWorker ? {} : { loadFiles, loadFilesAsync });
  return run.call(this, async (result) => {
    const found = findings();
    found.passed.push(...(await passingThroughChai()));
    found.replaced.push(...[...redefined].map((name) => `globalThis.${name}`));
    send({ canaries: found });
    isRunning = false;
    if (!isWorker) send("end");
    done(isWorker ? result : result + unloaded);
  });
};

const holders = {
  "mocha's Runner": [Runner.prototype, ["fail", "emit", "runTest", "runTests", "runSuite", "hook"]],
  "mocha's Runnable": [Runnable.prototype, ["run"]],
  "mocha's Test": [Mocha.Test.prototype, ["run"]],
};
const findings = watch({ assert, expects: () => [globalThis.expect], holders });
