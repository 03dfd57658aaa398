// What models and tools write, on the page.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { openConsole } from "./support/browser.js";
import { calls, mock } from "./support/servers.js";

test("HTML, script links and remote images stay inert, in the answer and in the plan", async (t) => {
  const remote = await mock(t);
  const html = `<img src="${remote.url}/a" onerror="window.ran=1"><script>window.ran=1</script>`;
  const hostile = `${html} [one](javascript:window.ran=1) [two](JaVaScRiPt:window.ran=1) [three](data:text/html,hi)
<javascript:window.ran=1> [four](api/agent/stream_agent?user_input=x) ![secret](${remote.url}/b) [mail](mailto:a@b.test)`;
  const plan = calls("submit_plan", {
    goal: html,
    steps: [{ id: 1, description: html, tool: "calculator", arguments: { expression: html } }],
  });
  const script = ({ last }) => [last.endsWith("Go") ? plan : hostile];
  const { page, send, answer } = await openConsole(t, script, { env: { AGENT_REFLECTION: "off" } });
  await send(`${html} Go`);
  assert.ok((await answer()).includes(html));
  assert.equal(await page.locator(".goal").textContent(), html);
  for (const label of ["one", "two", "three", "four"]) await page.getByText(label, { exact: true }).last().click();

  assert.equal(await page.locator("#thread :is(img, script, [onerror]), #conversations img").count(), 0);
  const links = await page.locator("#thread a").evaluateAll((all) => all.map((link) => link.href));
  assert.deepEqual(links, [`${remote.url}/a`, `${remote.url}/b`, "mailto:a@b.test"]);
  assert.equal(await page.evaluate(() => window.ran), undefined);
  assert.deepEqual(remote.seen, []);
});

const SAMPLE = `## Rotating the logs

Use **logrotate** with a *weekly* rule; see [its manual](https://example.com/logrotate).

1. Write the rule to \`/etc/logrotate.d/app\`:

   \`\`\`text
   /var/log/app/*.log { weekly }
   \`\`\`

2. Try it out
   - [x] a dry run
   - [ ] ~~by hand~~ from cron

> Old logs are deleted after four weeks.

| Option | Meaning |
|---|---|
| \`rotate 4\` | Keep four files |

---
Done.`;

test("Markdown that arrives in pieces is drawn exactly as if it had come whole", async (t) => {
  const { page, send, answer, screenshot } = await openConsole(t, () => [SAMPLE]);
  await send("How do I rotate logs?");
  await answer();
  for (const selector of ["h3", "ol > li pre", "ol ul del", "blockquote", "td code", "hr"]) {
    assert.equal(await page.locator(`.prose ${selector}`).count(), 1, selector);
  }
  await screenshot("markdown");

  const differing = await page.evaluate(async (sample) => {
    const { MarkdownView } = await import(new URL("console/markdown/view.js", location.href));
    const lines = sample.split("\n");
    let seed = 1;
    const below = (limit) => (seed = (seed * 48271) % 2147483647) % limit;
    const texts = Array.from({ length: 200 }, () =>
      Array.from({ length: 12 }, () => lines[below(lines.length)]).join("\n"),
    );
    return [sample, ...texts].filter((text) => {
      const view = new MarkdownView();
      while (view.text.length < text.length) {
        view.append(text.slice(view.text.length, view.text.length + 1 + below(8)));
        view.set(view.text);
      }
      return !view.element.isEqualNode(new MarkdownView(text).element);
    });
  }, SAMPLE);
  assert.deepEqual(differing, []);
});

test("a plot is shown, also when it takes a key to fetch it", async (t) => {
  const wolfram = await mock(t, (path) =>
    path === "/plot"
      ? picture
      : { queryresult: { pods: [{ id: "Plot", subpods: [{ img: { src: `${wolfram.url}/plot` } }] }] } },
  );
  const key = "the-key-of-the-plot-test";
  const env = {
    ERRAND_TOOLS: "wolfram",
    WOLFRAM_APP_ID: "unused",
    WOLFRAM_BASE_URL: wolfram.url,
    ERRAND_API_KEYS: `web:${key}`,
  };
  const script = ({ hasResults }) => [hasResults ? "Here it is." : calls("wolfram", { query: "plot sin x" })];
  const { page, send, signIn, screenshot } = await openConsole(t, script, { env });
  const picture = await page.screenshot({ clip: { x: 0, y: 0, width: 240, height: 120 } });
  await signIn(key);
  await send("Plot sin x");
  const width = () =>
    page.getByAltText("A picture made by wolfram").evaluate((it) => it.decode().then(() => it.naturalWidth));
  assert.equal(await width(), 240);
  await page.reload();
  assert.equal(await width(), 240);
  await screenshot("plot");
});

test("a file that is no picture is a link that downloads it", async (t) => {
  const code = "open('<b>result.csv', 'w').write('a,b')";
  const script = ({ hasResults }) => [hasResults ? "Here it is." : calls("python", { code })];
  const { page, send } = await openConsole(t, script, { env: { ERRAND_TOOLS: "python" } });
  await send("Make a file");
  const link = page.getByRole("link", { name: "<b>result.csv" });
  const [download] = await Promise.all([page.waitForEvent("download"), link.click()]);
  assert.equal(await text(await download.createReadStream()), "a,b");
});
