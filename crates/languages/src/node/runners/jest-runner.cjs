// Jest's own runner, with one more set-up file. Naming that on the command line would drop the project's.
const { realpathSync } = require("node:fs");
const { createRequire } = require("node:module");
const { jest } = require("./request.json");

const through = (from, name) => createRequire(from).resolve(name);
// pnpm installs a link, and jest's own packages lie beside its target.
const core = through(realpathSync(jest), "@jest/core");
const circus = require(through(through(core, "jest-config"), "jest-circus/runner"));

module.exports = (globalConfig, config, ...rest) => {
  const setupFilesAfterEnv = [...config.setupFilesAfterEnv, `${__dirname}/jest-setup.cjs`];
  return (circus.default ?? circus)(globalConfig, { ...config, setupFilesAfterEnv }, ...rest);
};
