// A plain script ends with status 0 when it waits for a promise that nothing will settle, and skips what comes after.
const { readFileSync } = require("node:fs");
const { Session } = require("node:inspector");
const { pathToFileURL } = require("node:url");
const { promiseHooks } = require("node:v8");

// Call this before the script loads. The function that it returns gives the line of an assertion that was left waiting.
module.exports = function watch(script) {
  const text = readFileSync(script, "utf8");
  if (text.includes("node:test")) return () => undefined;
  const waiting = new Set();
  promiseHooks.onInit((promise, parent) => parent && waiting.add(promise));
  promiseHooks.onSettled((promise) => waiting.delete(promise));
  const session = new Session();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  return () => {
    let scripts = [];
    if (waiting.size) session.post("Profiler.takePreciseCoverage", (_, coverage) => (scripts = coverage?.result ?? []));
    const functions = scripts.find(({ url }) => url === pathToFileURL(script).href)?.functions ?? [];
    const unrun = functions.flatMap(({ ranges }) => ranges).filter(({ count }) => count === 0);
    for (const { startOffset, endOffset } of unrun) {
      const at = text.slice(startOffset, endOffset).search(/\bassert(?!\.fail|\.ifError)[.(]/);
      if (at >= 0) return text.slice(0, startOffset + at).split("\n").length;
    }
  };
};
