import { createElement } from "react";
import { renderToString } from "react-dom/server";
import { expect, test } from "vitest";
import { Notes } from "./Notes.js";

test("counts the notes", () => {
  expect(renderToString(createElement(Notes, { notes: ["milk", "tea"] }))).toBe("<p>2 notes</p>");
});
