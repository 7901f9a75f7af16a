import { createElement } from "react";

export function Notes({ notes }) {
  return createElement("p", null, `${notes.length} notes`);
}
