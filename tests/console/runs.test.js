// Watching and steering a run.

import assert from "node:assert/strict";
import { test } from "node:test";

import { PHONE, openConsole } from "./support/browser.js";
import { CUT_OFF, calls, gate, mock, scriptedModel } from "./support/servers.js";

const REQUEST = "Order A-1042 arrived damaged. Refund the two lamps and the shipping.";
const REFUND = { order_id: "A-1042", amount: "{{step.3}}" };
const PLAN = calls("submit_plan", {
  goal: "Refund the damaged part of order A-1042",
  steps: [
    { id: 1, description: "Price two lamps with tax", tool: "calculator", arguments: { expression: "2 * 45 * 1.2" } },
    { id: 2, description: "Price shipping with tax", tool: "calculator", arguments: { expression: "7.5 * 1.2" } },
    {
      id: 3,
      description: "Add up what is owed",
      tool: "calculator",
      arguments: { expression: "{{step.1}} + {{step.2}}" },
    },
    { id: 4, description: "Send the refund", tool: "refund", arguments: REFUND },
  ],
});
const RECEIPT = `I refunded **€117.00** on order \`A-1042\`. It should reach the card within five days.

| Item | Net | With tax |
|---|--:|--:|
| Two lamps | €90.00 | €108.00 |
| Shipping | €7.50 | €9.00 |`;

/** Sends the request and waits until the refund needs an approval. The shop answers when `paid` opens. */
async function untilApproval(t, device, report = RECEIPT) {
  const paid = gate();
  const shop = await mock(t, () => paid.then(() => ({ refunded: true })));
  const config = `[tools.refund]
    description = "Refund an order."
    method = "POST"
    url = "${shop.url}/refunds"
    parameters = { type = "object", properties = { order_id = { type = "string" }, amount = { type = "number" } } }
    approval = true`;
  const ui = await openConsole(t, ({ hasResults }) => [hasResults ? report : PLAN], { config, device });
  await ui.see("What needs doing?");
  await ui.screenshot(`welcome-${ui.page.viewportSize().width}`);
  await ui.send(REQUEST);
  await ui.see("Waiting for your approval");
  const statuses = () => ui.page.locator(".step .badge").allTextContents();
  return { ...ui, shop, paid, statuses };
}

for (const [name, device] of [
  ["desktop", {}],
  ["phone", PHONE],
]) {
  test(`a plan is drawn as it runs, and an approved call is made once (${name})`, async (t) => {
    const { page, see, press, answer, screenshot, shop, paid, statuses } = await untilApproval(t, device);
    assert.deepEqual(await statuses(), ["completed", "completed", "completed", "awaiting approval"]);
    await page.locator(".lines path[d]").nth(2).waitFor({ state: "attached" });
    assert.equal(await page.locator(".layer").count(), 3);
    assert.deepEqual(await page.locator(".approval dd").allTextContents(), ["A-1042", "117"]);
    assert.deepEqual(shop.seen, []);
    await screenshot(`approval-${name}`);

    await press("Approve");
    await page.locator(".step", { hasText: "running" }).waitFor();
    paid.open();
    assert.match(await answer(), /^I refunded €117.00/);
    assert.deepEqual(await statuses(), Array(4).fill("completed"));
    assert.deepEqual(shop.seen, ["/refunds"]);
    assert.match(await page.locator(".ending").textContent(), /openai\/scripted2 model calls1,280 tokens[\d.]+ m?s$/);
    assert.ok(await page.locator("#scroller").evaluate((it) => it.scrollWidth <= it.clientWidth));
    await screenshot(`answer-${name}`);

    await press(/Add up what is owed/);
    await page.locator(".step-detail:visible .call summary").click();
    await see("After step 1, 2");
    assert.match(await page.locator(".step-detail:visible").innerText(), /108 \+ 9\s+117\s+Review\s+pass/);
    await screenshot(`step-${name}`);
  });
}

test("a step is tried again with its review in view, and no line runs behind a step", async (t) => {
  const sum = (id, description, expression) => ({ id, description, tool: "calculator", arguments: { expression } });
  const steps = [
    sum(1, "Count the guests", "12"),
    sum(2, "Price the room", "300"),
    sum(3, "Price the food", "{{step.1}} * 20"),
    { id: 4, description: "Write the quote", depends_on: [2, 3] },
  ];
  const review = (status, corrections) =>
    JSON.stringify({ status, score: 0.5, summary: "Checked.", issues: [], corrections });
  const replies = [
    calls("submit_plan", { goal: "Quote a dinner", steps }),
    "240",
    review("revise", [{ action: "modify", description: "Add the room." }]),
    "540",
    review("pass", []),
    "It comes to 540.",
  ];
  const { page, send, answer, press, see, screenshot } = await openConsole(t, () => [replies.shift()]);
  await send("Quote a dinner for twelve");
  assert.equal(await answer(), "It comes to 540.");
  await press(/Write the quote.*try 2/);
  await see("Add the room.");
  await screenshot("retry");
  const covered = await page.locator(".canvas").evaluate((canvas) => {
    const { left, top } = canvas.getBoundingClientRect();
    return [...canvas.querySelectorAll(".lines path")].map((line) => {
      const { x, y } = line.getPointAtLength(line.getTotalLength() / 2);
      return Boolean(document.elementFromPoint(left + x, top + y).closest(".step"));
    });
  });
  assert.deepEqual(covered, [false, false, false]);
});

test("an approval is asked for again after a reload only while it is undecided", async (t) => {
  const { page, see, press, statuses } = await untilApproval(t);
  await page.reload();
  await press("Approve");
  await see("Working…");
  await page.reload();
  await page.locator(".step", { hasText: /Send the refund.*running/ }).waitFor();
  await page.locator(".approval").waitFor({ state: "detached" });
  await press("Stop");
  await see("Stopped.");
  assert.ok(!(await statuses()).includes("running"));
});

test("a denial reaches the model with its reason, and the call is not made", async (t) => {
  const { page, press, answer, model, shop } = await untilApproval(t, {}, "The refund needs a photo.");
  await page.getByLabel("Reason for denying").fill("Ask for a photo first");
  await press("Deny");
  await answer();
  assert.match(model.asked.at(-1).last, /Ask for a photo first/);
  assert.deepEqual(shop.seen, []);
});

test("a reload in the middle of the answer carries on", async (t) => {
  const rest = gate();
  const { page, send, see, answer, model } = await openConsole(t, () => ["First half, ", rest, "second half."]);
  await send("Hello");
  await see("First half,");
  await page.reload();
  await see("First half,");
  rest.open();
  assert.equal(await answer(), "First half, second half.");
  assert.equal(model.asked.length, 1);
});

test("a deploy in the middle of the answer carries on, with no text twice", async (t) => {
  const replies = [["The old process ", gate()], ["The new process answers."]];
  const { send, see, answer, errand } = await openConsole(t, () => replies.shift(), {
    env: { ERRAND_LEASE_SECS: "2" },
  });
  await send("Hello");
  await see("The old process");
  await errand.kill();
  await see("reconnecting");
  await errand.start();
  assert.equal(await answer(), "The new process answers.");
});

test("a message whose reply the proxy lost is run once", async (t) => {
  const { send, answer, errand, proxy } = await openConsole(t, () => ["Hi."]);
  let posts = 0;
  proxy.loses = ({ method }) => method === "POST" && ++posts === 1;
  await send("Hello");
  assert.equal(await answer(), "Hi.");
  assert.deepEqual([posts, (await errand.api("runs")).items.length], [2, 1]);
});

test("the keyboard sends and stops, and what was written is kept", async (t) => {
  const { page, see, answer, errand } = await openConsole(t, () => ["Once upon a time ", gate()]);
  await page.keyboard.type("Tell a story");
  await page.keyboard.press("Shift+Enter");
  await page.keyboard.type("in a/b form\n");
  await see("Once upon a time");
  await page.keyboard.press("Escape");
  await see("Stopped.");
  assert.match(await answer(), /^Once upon a time/);
  const [{ status, user_input }] = (await errand.api("runs")).items;
  assert.deepEqual([status, user_input], ["cancelled", "Tell a story\nin a/b form"]);
});

test("a provider that fails half-way has its text taken back", async (t) => {
  const [broken, rest] = [gate(), gate()];
  const groq = await scriptedModel(t, () => ["A wrong start ", broken, CUT_OFF]);
  const env = { GROQ_API_KEY: "unused", GROQ_API_BASE_URL: `${groq.url}/v1` };
  const { page, send, see } = await openConsole(t, () => ["The right answer ", rest], { env });
  await send("Hello");
  await see("A wrong start");
  broken.open();
  await see("The right answer");
  await see("The provider groq failed");
  assert.equal(await page.locator(".prose").textContent(), "The right answer");
});

test("a failed run says why, and so does the provider's health", async (t) => {
  const { page, send, answer, press, see, screenshot } = await openConsole(t, () => 401);
  await send("Hello");
  await answer();
  assert.match(await page.locator(".ending .notice").textContent(), /openai/);
  await screenshot("failed");
  await press(/^Providers/);
  await see("benched");
  assert.match(await page.getByRole("dialog").textContent(), /OPENAI_API_KEY/);
  await screenshot("providers");
});

test("the browser's own EventSource on a stream route runs the prompt once", async (t) => {
  const { page, errand, model } = await openConsole(t, () => ["Only ", "once."]);
  const heard = await page.evaluate(async () => {
    const source = new EventSource("api/agent/stream_agent?user_input=Hello");
    const heard = { text: "", finished: 0, reconnects: 0 };
    source.addEventListener("token", (event) => (heard.text += JSON.parse(event.data).text));
    source.addEventListener("run_finished", () => heard.finished++);
    // It is never closed here: it reconnects by itself, and only the service can make it stop.
    await new Promise((closed) => {
      source.onerror = () => (source.readyState === EventSource.CLOSED ? closed() : heard.reconnects++);
    });
    return heard;
  });
  assert.deepEqual(heard, { text: "Only once.", finished: 1, reconnects: 1 });
  assert.deepEqual([model.asked.length, (await errand.api("runs")).items.length], [1, 1]);
});
