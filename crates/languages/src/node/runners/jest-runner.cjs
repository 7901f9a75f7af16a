// Jest's own runner, with one more set-up file. Naming that on the command line would drop the project's.
const { realpathSync } = require("node:fs");
const { createRequire } = require("node:module");
const { relative } = require("node:path");
const { jest } = require("./request.json");

const through = (from, name) => createRequire(from).resolve(name);
// pnpm installs a link, and jest's own packages lie beside its target.
const core = through(realpathSync(jest), "@jest/core");
const circus = require(through(through(core, "jest-config"), "jest-circus/runner"));

const titlesOf = (block) => (block.parent ? [...titlesOf(block.parent), block.name] : []);

// Older versions tell a reporter neither that a test starts nor that it is expected to fail.
function watch(environment, path) {
  const failing = new Set();
  // A worker has no channel.
  const channel = require.cache[`${__dirname}/channel.cjs`]?.exports;
  const file = relative(process.cwd(), path);
  const handle = environment.handleTestEvent?.bind(environment);
  environment.handleTestEvent = (event, state) => {
    if (event.name === "test_start") {
      if (event.test.failing) failing.add(titlesOf(event.test).join("\0"));
      channel?.send({ start: { file, titles: titlesOf(event.test) } });
    }
    return handle?.(event, state);
  };
  return ({ ancestorTitles, title }) => failing.has([...ancestorTitles, title].join("\0"));
}

module.exports = async (globalConfig, config, environment, runtime, path, ...rest) => {
  const setupFilesAfterEnv = [...config.setupFilesAfterEnv, `${__dirname}/jest-setup.cjs`];
  const isFailing = watch(environment, path);
  const run = circus.default ?? circus;
  const results = await run(globalConfig, { ...config, setupFilesAfterEnv }, environment, runtime, path, ...rest);
  for (const result of results.testResults) result.failing ??= isFailing(result);
  return results;
};
