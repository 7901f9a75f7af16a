// Watches the task `calc` on the board while it is rejected and then verified. Prints what it saw, as JSON.

const { spawnSync } = require("node:child_process");
const { copyFileSync } = require("node:fs");
const { chromium } = require("playwright-core");

const [executablePath, gate, url] = process.argv.slice(2);

function submit(solution) {
  copyFileSync(solution, "calc/calc.py");
  spawnSync(gate, ["submit", "calc", "--no-wait"]);
}

async function watch(browser) {
  const seen = { loads: 0, problems: [], foreign: [] };
  const open = async (path) => {
    const page = await browser.newPage();
    page.setDefaultTimeout(180_000);
    page.on("load", () => seen.loads++);
    page.on("pageerror", (error) => seen.problems.push(error.message));
    page.on("console", (message) => message.type() === "error" && seen.problems.push(message.text()));
    page.on("request", (request) => request.url().startsWith(url) || seen.foreign.push(request.url()));
    await page.goto(url + path);
    await page.locator("#connection.passed").waitFor();
    return page;
  };
  const [list, task, stats] = [await open(""), await open("task/calc"), await open("stats")];
  const read = async (page) => ({
    text: await page.locator("main").textContent(),
    planted: await page.locator("main :is(img, script, marquee)").count(),
  });

  submit("wrong.py");
  await list.locator("#state-rejected #task-calc").waitFor();
  await task.locator("#state.rejected").waitFor();
  await stats.locator("#failures td").first().waitFor();
  seen.rejected = { list: await read(list), task: await read(task), stats: await read(stats) };
  await task.locator("#brief summary").click();

  submit("right.py");
  await list.locator("#state-verified #task-calc").waitFor();
  await task.locator("#state.verified").waitFor();
  seen.verified = { list: await read(list), task: await read(task) };
  seen.isBriefOpen = await task.locator("#brief").evaluate((details) => details.open);
  seen.order = await list.locator("section").evaluateAll((sections) => sections.map((section) => section.id));
  return seen;
}

chromium.launch({ executablePath }).then(async (browser) => {
  try {
    process.stdout.write(JSON.stringify(await watch(browser)));
  } finally {
    await browser.close();
  }
});
