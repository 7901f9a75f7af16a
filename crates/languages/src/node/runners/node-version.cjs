// Loaded before the driver, and written so that any version of Node can read it.
var version = process.versions.node;
var numbers = version.split(".").map(Number);
if (numbers[0] < 18 || (numbers[0] === 18 && numbers[1] < 17)) {
  require("fs").writeSync(Number(process.env.GATE_REPORT_FD), "too-old " + version);
  process.exit(1);
}
