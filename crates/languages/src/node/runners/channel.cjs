// Sends events to the gate, one JSON object a line, each behind a key that the first line fixes.
const { writeSync } = require("node:fs");
const { randomBytes } = require("node:crypto");
const { stripVTControlCharacters } = require("node:util");

// Bound now, since tests replace such functions with mocks.
const { stringify } = JSON;
const descriptor = Number(process.env.GATE_REPORT_FD);
delete process.env.GATE_REPORT_FD;
const key = randomBytes(8).toString("hex");
const KINDS = ["AssertionError", "TypeError", "RangeError", "ReferenceError", "SyntaxError"];

const wellFormed = (_, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);

function send(event) {
  const bytes = Buffer.from(`${key} ${stringify(event, wellFormed)}\n`);
  for (let sent = 0; sent < bytes.length; ) {
    try {
      sent += writeSync(descriptor, bytes, sent);
    } catch (error) {
      if (error.code !== "EAGAIN") throw error;
    }
  }
}

// The errors behind `error`. That of a refused connection has its address there, and often no message at all.
function causes(error, depth = 0) {
  if (!error || typeof error !== "object" || depth > 4) return [];
  const { code, address, port, hostname, message, cause, errors, stderr } = error;
  const place = address ? `${address}:${port}` : hostname;
  const own = [code, place, message, stderr].filter((part) => typeof part === "string").join(" ");
  const inner = [cause, ...(Array.isArray(errors) ? errors.slice(0, 4) : [])];
  return [own, ...inner.flatMap((each) => causes(each, depth + 1))];
}

// `error` is an Error, or the text that a runner has made of `original`.
function failed(error, original = error) {
  const stack = stripVTControlCharacters(String(error?.stack ?? error));
  const text = error?.message ? `${error.name ?? "Error"}: ${error.message}` : stack.split(/\n\s+at /)[0];
  const message = stripVTControlCharacters(text).trim().slice(0, 4000);
  const kind = message.includes("expect(") ? "AssertionError" : KINDS.find((name) => message.startsWith(name));
  const context = causes(original).join("\n").slice(0, 4000);
  return { failed: { kind: kind ?? "Error", message, stack: stack.slice(-8000), context } };
}

send("open");
module.exports = { send, failed };
