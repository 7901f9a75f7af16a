// For the board's script, the browser test, and the scripts that the gate runs beside a project's tests.
// `scripts/test` copies this next to its packages.
import js from "@eslint/js";

const globals = (...names) => ({ globals: Object.fromEntries(names.map((name) => [name, false])) });
const browser = ["DOMParser", "EventSource", "URL", "document", "fetch", "location", "performance", "window"];

export default [
  { ignores: ["tests/init/application/"] },
  js.configs.recommended,
  { languageOptions: globals("Buffer", "__dirname", "jest", "process", "setTimeout") },
  { files: ["crates/server/**", "tests/**"], languageOptions: globals(...browser) },
];
