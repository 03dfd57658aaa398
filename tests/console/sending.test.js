// A message runs once, with the agent and time zone that were meant, and Stop stops the right run.

import assert from "node:assert/strict";
import { test } from "node:test";

import { middleOf, openConsole } from "./support/browser.js";
import { gate } from "./support/servers.js";

const config = ["tutor", "poet"].map((name) => `[agents.${name}]\ninstructions = "You are the ${name}."`).join("\n");
const runs = async (errand, field) => (await errand.api("runs")).items.map((run) => run[field]).reverse();

test("a message whose reply was lost is run once, though the page is reloaded before it is sent again", async (t) => {
  const { page, field, send, see, answer, errand } = await openConsole(t, () => ["Hi."], { config });
  await page.getByLabel("Agent").selectOption("tutor");
  for (const [turn, text] of ["In a new conversation", "In an old one"].entries()) {
    const arrived = gate();
    await page.route("**/api/runs", (route) => route.fetch().then(arrived.open), { times: 1 });
    await send(text);
    await arrived;
    await page.reload();
    if (turn > 0) await answer(turn + 1);
    assert.equal(await field.inputValue(), text);
    await field.press("Enter");
    await page.waitForFunction(() => document.querySelector("textarea").value === "");
    await answer(turn + 1);
    assert.deepEqual(await runs(errand, "agent"), Array(turn + 1).fill("tutor"));
  }
  await send("In an old one");
  await answer(3);
  await see("Hi.");
});

const RETYPINGS = { emptied: (field) => field.fill(""), "typed over": (field) => field.selectText() };
for (const [how, startAgain] of Object.entries(RETYPINGS)) {
  test(`the words of a message whose reply was lost are a new message once the field is ${how}`, async (t) => {
    const { page, field, send, answer, errand } = await openConsole(t, () => ["Hi."]);
    await send("Hello");
    await answer();
    const arrived = gate();
    await page.route("**/api/runs", (route) => route.fetch().then(arrived.open), { times: 1 });
    await send("yes");
    await arrived;
    const [conversation_id] = await runs(errand, "conversation_id");
    await errand.api("agent/call_agent", { user_input: "Elsewhere", conversation_id });
    await page.reload();
    await answer(3);
    await startAgain(field);
    await page.keyboard.type("yes\n");
    await answer(4);
    assert.deepEqual(await runs(errand, "user_input"), ["Hello", "yes", "Elsewhere", "yes"]);
  });
}

test("Stop works for someone who keeps pressing it", async (t) => {
  const { page, send, see, errand } = await openConsole(t, () => ["Once upon ", gate()]);
  // Each press counts as a further click of one burst, as a mouse's would.
  const pressing = page.evaluate(async () => {
    const stop = document.querySelector("#stop");
    while (stop.hidden) await new Promise(requestAnimationFrame);
    for (let detail = 1; detail <= 30 && !stop.hidden; detail++) {
      stop.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, detail }));
      await new Promise((wake) => setTimeout(wake, 100));
    }
  });
  await send("Tell a story");
  await pressing;
  await see("Stopped.");
  assert.deepEqual(await runs(errand, "status"), ["cancelled"]);
  assert.ok(await page.locator("#trouble").isHidden());
});

test("a double-click on Send does not stop the run, nor one on Stop send the draft", async (t) => {
  const { page, field, ready, see, errand } = await openConsole(t, () => ["Once upon ", gate()]);
  /** Clicks one button, and then the other as soon as that has taken its place. */
  const clickBoth = async (name, other) => {
    const spot = await middleOf(await ready(name));
    const second = page.evaluate(async (other) => {
      const button = document.querySelector(`[aria-label=${other}]`);
      while (button.hidden) await new Promise(requestAnimationFrame);
      button.click();
    }, other);
    await page.mouse.click(...spot);
    await second;
    await ready(other);
  };
  await field.fill("Tell a story");
  await clickBoth("Send", "Stop");
  await see("Once upon");
  assert.deepEqual(await runs(errand, "status"), ["running"]);
  await field.fill("A draft");
  await clickBoth("Stop", "Send");
  assert.deepEqual(await runs(errand, "status"), ["cancelled"]);
});

for (const isReloaded of [false, true]) {
  test(`Stop stops this tab's queued message and no other run${isReloaded ? ", after a reload" : ""}`, async (t) => {
    const rest = gate();
    const replies = [["Hi."], ["Slowly ", rest, "done."]];
    const first = await openConsole(t, () => replies.shift());
    await first.send("Hello");
    await first.answer();
    const second = await first.openTab(first.page.url());
    await second.answer();
    await first.send("A long job");
    await first.see("Slowly");
    await second.send("Wait your turn");
    await second.see("Waiting for an earlier run");
    if (isReloaded) await second.page.reload();
    await second.see("Wait your turn");
    await (await second.ready("Stop")).dblclick();
    await second.see("Stopped.");
    rest.open();
    assert.equal(await first.answer(2), "Slowly done.");
    assert.deepEqual(await runs(first.errand, "status"), ["completed", "completed", "cancelled"]);
  });
}

test("a conversation keeps its agent until another is picked in it, and each turn names its own", async (t) => {
  const { page, field, send, answer, errand, screenshot } = await openConsole(t, () => ["Yes."], { config });
  const picker = page.getByLabel("Agent");
  await picker.selectOption("tutor");
  await send("Teach me");
  await answer();
  await page.getByRole("link", { name: "New conversation" }).click();
  await picker.selectOption("poet");

  // The message is sent before the page knows the conversation's agent.
  const known = gate();
  await page.route("**/api/runs?*", (route) => known.then(() => route.continue()));
  await page.getByRole("link", { name: "Teach me" }).click();
  await answer();
  await field.fill("More");
  await field.press("Enter");
  known.open();
  await answer(2);
  assert.equal(await picker.inputValue(), "tutor");

  await picker.selectOption("default");
  await send("And you?");
  await answer(3);
  await page.reload();
  await answer(3);
  await send("Again");
  await answer(4);
  const agents = ["tutor", "tutor", "default", "default"];
  assert.deepEqual(await runs(errand, "agent"), agents);
  assert.deepEqual(await page.locator(".speaker:visible").allTextContents(), agents);
  await screenshot("agents");
});

test("a message carries the browser's time zone, unless the service does not know it", async (t) => {
  const { page, send, answer, model } = await openConsole(t, () => ["Hi."], { device: { timezoneId: "Asia/Tokyo" } });
  await send("Hello");
  await answer();
  assert.match(model.asked[0].system + model.asked[0].last, /Asia\/Tokyo/);
  await page.evaluate(() => (Intl.DateTimeFormat.prototype.resolvedOptions = () => ({ timeZone: "Etc/Unknown" })));
  await send("Hello again");
  assert.equal(await answer(2), "Hi.");
});
