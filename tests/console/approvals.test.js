// Only what was read is approved, and every reader learns what was decided.

import assert from "node:assert/strict";
import { test } from "node:test";
import { text } from "node:stream/consumers";

import { PHONE, middleOf, openConsole } from "./support/browser.js";
import { calls, gate, listen } from "./support/servers.js";

/** Sends a message, and the model gives `replies` in turn. `reply` gives the shop's status. */
async function untilApproval(t, replies, { reply = () => 200, approval = true, mode = "react", device } = {}) {
  const refunds = [];
  const shop = await listen(t, async (request, response) => {
    const body = await text(request);
    refunds.push(body);
    response.writeHead(await reply(), { "content-type": "application/json" }).end(body);
  });
  const config = `[tools.refund]
    description = "Refund an order."
    method = "POST"
    url = "${shop.url}/refunds"
    parameters = { type = "object", properties = { order = { type = "integer" }, more = { type = "object" } } }
    approval = ${approval}
    [agents.default]
    instructions = "Help."
    mode = "${mode}"
    reflection = "off"`;
  const ui = await openConsole(t, () => [replies.shift() ?? "Done."], { config, device });
  await ui.send("Refund them");
  await ui.see("Waiting for your approval");
  /** Each call's status, as the service has it. */
  const statuses = async () => (await ui.errand.api("runs")).items[0].tool_calls.map(({ status }) => status);
  const decide = async (index, approve) => {
    const [{ run_id, tool_calls }] = (await ui.errand.api("runs")).items;
    await ui.errand.api(`runs/${run_id}/approvals/${tool_calls[index].call_id}`, { approve });
  };
  return { ...ui, refunds, statuses, decide };
}

const refund = (...orders) => calls("refund", ...orders.map((order) => ({ order })));

for (const gap of [120, 250]) {
  test(`two clicks ${gap} ms apart approve one of two refunds`, async (t) => {
    const { page, ready, press, answer, refunds, screenshot } = await untilApproval(t, [refund(1, 2)]);
    const spot = await middleOf(await ready("Approve"));
    await page.mouse.click(...spot);
    await page.waitForTimeout(gap);
    await page.mouse.click(...spot);
    await page.locator(".decision").waitFor();
    await screenshot("decided");
    await press("Deny");
    await answer();
    assert.deepEqual(refunds, ['{"order":1}']);
  });
}

test("a card that appears under a burst of clicks takes none of them", async (t) => {
  const { page, ready, press, answer, refunds } = await untilApproval(t, [refund(1), refund(2)]);
  await (await ready("Approve")).click();
  // From within the page, so that a busy machine cannot stretch the gaps.
  await page.evaluate(async () => {
    for (let presses = 0; presses < 10; await new Promise((wake) => setTimeout(wake, 100))) {
      const approve = document.querySelector(".approval fieldset:enabled .primary");
      if (approve) presses++;
      approve?.click();
    }
  });
  await press("Deny");
  await answer();
  assert.deepEqual(refunds, ['{"order":1}']);
});

test("a card that has just moved takes no click", async (t) => {
  const { page, ready, press, answer, refunds } = await untilApproval(t, [refund(1)]);
  await ready("Approve");
  await page.evaluate(() => {
    document.querySelector(".work").open = false;
    document.querySelector(".approval .primary").click();
  });
  await press("Deny");
  await answer();
  assert.deepEqual(refunds, []);
});

test("a held Enter approves one refund, and the focus does not pass to the next", async (t) => {
  const { page, ready, press, answer, refunds } = await untilApproval(t, [refund(1, 2)]);
  await (await ready("Approve")).focus();
  await page.keyboard.down("Enter");
  await page.locator(".decision").waitFor();
  await ready("Approve");
  await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  assert.equal(await page.locator(".decision:focus").count(), 1);
  await press("Deny");
  await answer();
  assert.deepEqual(refunds, ['{"order":1}']);
});

test("a tap beside the drawer only closes it", async (t) => {
  const device = { ...PHONE, viewport: { width: 390, height: 740 } };
  const { page, field, ready, press, answer, refunds, errand } = await untilApproval(t, [refund(1)], { device });
  const tapThrough = async (name) => {
    const { x, y, width, height } = await (await ready(name)).boundingBox();
    await press("Show conversations");
    await page.touchscreen.tap(x + width - 6, y + height / 2);
    await page.getByRole("navigation").waitFor({ state: "hidden" });
    assert.equal(await page.getByRole("dialog").count(), 0);
  };
  for (const name of ["Approve", "Stop", "Erase this conversation"]) await tapThrough(name);
  await press("Deny");
  assert.equal(await answer(), "Done.");
  await field.fill("Not yet");
  await tapThrough("Send");
  await press("Show conversations");
  await page.keyboard.press("Escape");
  assert.ok(await field.isEditable());
  assert.deepEqual([refunds, (await errand.api("runs")).items.length], [[], 1]);
});

test("a tap beside the side sheet only closes it", async (t) => {
  const device = { ...PHONE, viewport: { width: 700, height: 740 } };
  const { page, ready, press } = await untilApproval(t, [refund(1)], { device });
  const spot = await middleOf(await ready("Show conversations"));
  await press("Memory");
  await page.touchscreen.tap(...spot);
  await page.getByRole("dialog").waitFor({ state: "hidden" });
  await ready("Deny");
  assert.ok(await page.getByRole("navigation").isHidden());
});

test("every digit of a number is shown, in arguments at any depth and in results", async (t) => {
  const [order, nested] = ["1876543210987654321", "-9007199254740993"];
  const args = `{"order": ${order}, "more": {"ids": [${nested}, 0.1]}}`;
  const { page, press, answer, refunds } = await untilApproval(t, [calls("refund", args)]);
  const shown = async (selector) => (await page.locator(selector).allTextContents()).join().match(/-?[\d.]+/g);
  const digits = [order, nested, "0.1"];
  assert.deepEqual(await shown(".approval dd"), digits);
  await press("Approve");
  await answer();
  assert.deepEqual(refunds.join().match(/-?[\d.]+/g), digits);
  await page.reload();
  await page.locator(".call .badge", { hasText: "ok" }).waitFor();
  for (const selector of [".gist", ".call dd", ".call .output"]) assert.deepEqual(await shown(selector), digits);
});

test("a decision shows in every tab, and one that came too late says so", async (t) => {
  const paid = gate();
  const first = await untilApproval(t, [refund(1)], { reply: () => paid });
  const [second, third] = [await first.openTab(first.page.url()), await first.openTab(first.page.url())];
  const [sent, released] = [gate(), gate()];
  await third.page.route("**/approvals/*", (route) => (sent.open(), released.then(() => route.continue())));
  await third.press("Deny");
  await sent;

  await first.press("Approve");
  await second.see("Approved: refund");
  assert.equal(await second.page.getByRole("button", { name: /Approve|Deny/ }).count(), 0);
  assert.equal(await second.page.locator(".call .badge").textContent(), "running");
  released.open();
  paid.open(200);
  await third.answer();
  await third.see("Your denial of refund came too late: it was already approved.");
  await third.screenshot("too-late");
});

test("a tab that has lost its events learns from the refusal what was decided", async (t) => {
  const { page, press, see, decide, refunds } = await untilApproval(t, [refund(1)]);
  await page.evaluate(() => {
    Object.defineProperty(document, "hidden", { value: true });
    document.dispatchEvent(new Event("visibilitychange"));
  });
  await decide(0, false);
  await press("Approve");
  await see("Your approval of refund came too late: it was already denied.");
  assert.deepEqual(refunds, []);
});

test("a call that got a 504 may have happened, and its step and the next card say so", async (t) => {
  const options = { reply: () => 504, approval: false, mode: "plan" };
  const { page, press, see, screenshot, statuses } = await untilApproval(t, [refund(1), refund(1)], options);
  assert.deepEqual(await statuses(), ["interrupted", "awaiting_approval"]);
  assert.deepEqual(await page.locator(".step .badge").allTextContents(), ["may have happened", "awaiting approval"]);
  assert.match(await page.locator(".approval").textContent(), /^Run refund again\?.*may have happened/);
  await screenshot("in-doubt");

  await press("Stop");
  await see("Stopped.");
  assert.deepEqual(await page.locator(".call summary .badge").allTextContents(), ["may have happened", "not run"]);
});
