import { execSync } from "node:child_process";
import { test } from "vitest";
test("secret", () => void execSync("yes HIDDEN-TEXT", { stdio: "inherit" }));
