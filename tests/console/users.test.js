// Nothing of one user survives a change of user, in any tab.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { test } from "node:test";

import { openConsole } from "./support/browser.js";

const SECRET = "the-secret-of-the-tests-about-users";
const env = { ERRAND_JWT_SECRET: SECRET, ERRAND_JWT_ISSUER: "shop", ERRAND_JWT_AUDIENCE: "errand" };
const config = '[agents.secretary]\ninstructions = "Help."';

function token(sub, seconds = 3600) {
  const claims = { iss: "shop", aud: "errand", sub, exp: Math.floor(Date.now() / 1000) + seconds };
  const body = [{ alg: "HS256" }, claims].map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
  return [...body, createHmac("sha256", SECRET).update(body.join(".")).digest("base64url")].join(".");
}

/** Carol has a conversation open in two tabs, with a draft in each. */
async function withCarol(t, remember) {
  const first = await openConsole(t, () => ["A secret answer."], { env, config });
  const key = token("carol");
  await first.signIn(key, { remember });
  await first.send("A secret question");
  await first.answer();
  const second = await first.openTab(first.page.url());
  if (!remember) await second.signIn(key);
  await second.answer();
  for (const { field } of [first, second]) await field.fill("A secret draft");
  return [first, second];
}

/** Has the tab's next message go out with a token that has expired. */
async function expire({ page, press, see }) {
  const authorization = `Bearer ${token("carol", -3600)}`;
  const swap = (route) => route.continue({ headers: { ...route.request().headers(), authorization } });
  await page.route("**/api/runs", swap, { times: 1 });
  await press("Send");
  await see("did not accept that key");
}

const onPage = (page) =>
  page.evaluate(() => [document.title, document.body.textContent, document.querySelector("textarea").value].join());

async function assertNoTrace({ page }) {
  const stored = await page.evaluate(() => JSON.stringify([sessionStorage, localStorage]));
  assert.doesNotMatch([await onPage(page), stored, page.url()].join(), /A secret|conversation=/);
}

for (const remember of [false, true]) {
  const kept = remember ? "on the device" : "for the tab";

  test(`when Carol's token expires and Dave signs in, nothing of hers is left (kept ${kept})`, async (t) => {
    const [first, second] = await withCarol(t, remember);
    await expire(first);
    assert.doesNotMatch(await onPage(first.page), /A secret/);
    await first.signIn(token("dave"), { remember });
    await first.see("Your conversations will appear here.");
    await second.page.waitForURL((url) => !url.hash);
    await second.see(remember ? "Your conversations will appear here." : "This service needs a key");
    for (const tab of [first, second]) await assertNoTrace(tab);
  });

  test(`mistyped keys cost Carol neither her conversation nor her drafts (kept ${kept})`, async (t) => {
    const tabs = await withCarol(t, remember);
    await expire(tabs[0]);
    for (const wrong of [token("carol").slice(0, 40), token("dave").slice(0, -1)]) {
      await tabs[0].signIn(wrong, { remember });
      await tabs[0].see("did not accept that key");
    }
    await tabs[0].signIn(token("carol", 7200), { remember });
    for (const { answer, field } of tabs) {
      assert.deepEqual([await answer(), await field.inputValue()], ["A secret answer.", "A secret draft"]);
    }
  });

  test(`when Dave signs in from a new tab, Carol is signed out of hers (his key kept ${kept})`, async (t) => {
    const tabs = await withCarol(t, false);
    const daves = await tabs[0].openTab();
    await daves.signIn(token("dave"), { remember });
    for (const tab of tabs) {
      await tab.see(remember ? "Your conversations will appear here." : "This service needs a key");
      await assertNoTrace(tab);
    }
    await daves.see("Your conversations will appear here.");
  });

  test(`a key that is forgotten in one tab is forgotten in all (kept ${kept})`, async (t) => {
    const tabs = await withCarol(t, remember);
    await tabs[0].press("Forget the key");
    for (const tab of tabs) {
      await tab.see("This service needs a key");
      await assertNoTrace(tab);
    }
    await tabs[1].signIn(token("carol"));
    await tabs[1].see("A secret question");
  });
}

test("a tab that was away when the key was forgotten comes back signed out", async (t) => {
  const [first, second] = await withCarol(t, false);
  await second.page.goto(`${first.proxy.url}healthz`);
  await first.press("Forget the key");
  await first.see("This service needs a key");
  await second.page.goBack();
  await second.see("This service needs a key");
  await assertNoTrace(second);
});

test("with a new token of her own, Carol has her conversation and her draft back", async (t) => {
  const [first] = await withCarol(t, false);
  await expire(first);
  await first.signIn(token("carol", 7200));
  assert.equal(await first.answer(), "A secret answer.");
  assert.equal(await first.field.inputValue(), "A secret draft");
});

test("a link to a conversation outlasts a mistyped key and an outage at the first sign-in", async (t) => {
  const [first] = await withCarol(t, false);
  const { page, signIn, press, see, answer } = await first.openTab(first.page.url());
  await signIn("typo");
  await see("did not accept that key");
  first.proxy.loses = () => true;
  await page.getByLabel("API key").fill(token("dave"));
  await press("Continue");
  await see("The service is not available. Try again.");
  first.proxy.loses = () => false;
  await signIn(token("carol"));
  assert.equal(await answer(), "A secret answer.");
  assert.equal(await first.field.inputValue(), "A secret draft");
});
