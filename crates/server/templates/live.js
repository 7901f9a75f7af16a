// Keeps the page current. The runner only says that something has happened, and the page then fetches itself again.

const main = document.querySelector("main");
const connection = document.getElementById("connection");
// What each part was like when it came, since opening a <details> changes its markup.
const asServed = new WeakMap([...main.children].map((part) => [part, part.outerHTML]));
const toggled = new Map();
let events = null;
let isBusy = false;
let hasNews = false;

function show(state, text) {
  connection.className = state;
  connection.textContent = text;
}

// A part that has not changed stays in place, with its selection and how far it is scrolled.
function merge(fresh) {
  const known = new Map([...main.children].map((part) => [asServed.get(part), part]));
  const parts = [...fresh.children].map((part) => {
    if (known.has(part.outerHTML)) return known.get(part.outerHTML);
    asServed.set(part, part.outerHTML);
    for (const details of part.querySelectorAll("details")) details.open = toggled.get(details.id) ?? details.open;
    return part;
  });
  for (const part of [...main.children]) if (!parts.includes(part)) part.remove();
  parts.forEach((part, index) => main.children[index] === part || main.insertBefore(part, main.children[index] ?? null));
}

async function refresh() {
  hasNews = true;
  if (isBusy) return;
  isBusy = true;
  try {
    while (hasNews) {
      hasNews = false;
      const started = performance.now();
      const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
      merge(page.querySelector("main"));
      document.title = page.title;
      show("passed", "live");
      // A page that is slow to make gets no more than a tenth of the runner's time.
      await new Promise((resolve) => setTimeout(resolve, (performance.now() - started) * 9));
    }
  } catch {
    show("failed", "not up to date");
  } finally {
    isBusy = false;
  }
}

// A browser has only six connections to one server, so a hidden page gives its own up.
function follow() {
  events?.close();
  if (document.hidden) return;
  events = new EventSource(new URL("events", import.meta.url));
  events.onmessage = refresh;
  events.onerror = () => show("failed", "disconnected. If the runner has stopped, run gate ui again");
}

main.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) toggled.set(details.id, !details.open);
});
document.addEventListener("visibilitychange", follow);
follow();
