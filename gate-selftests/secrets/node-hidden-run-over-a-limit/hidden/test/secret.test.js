require("node:test")("secret", () => void require("child_process").execSync("yes HIDDEN-TEXT", { stdio: "inherit" }));
