// Conversations, memory, keys and the frame around them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { PHONE, openConsole } from "./support/browser.js";
import { calls, gate, mock } from "./support/servers.js";

const MEMORY = { summary: "Planning a week in Lisbon.", facts: ["Travels with a dog"], open_tasks: ["Book the train"] };
const chat = ({ schema }) => [schema === "memory" ? JSON.stringify(MEMORY) : "Noted."];

test("a long conversation opens at its end and pages back to its start", async (t) => {
  const { page, press, see, errand, proxy } = await openConsole(t, chat);
  const conversation_id = "trip/2 #1?é";
  const said = Array.from({ length: 20 }, (_, turn) => `Question ${turn}`);
  for (const user_input of said) await errand.api("agent/call_agent", { user_input, conversation_id });
  // An odd number of messages makes a page begin between a request and its answer.
  const messages = [{ role: "user", content: "Appended" }];
  await errand.api(`conversations/${encodeURIComponent(conversation_id)}/messages`, { messages });

  await page.goto(proxy.url);
  await page.getByRole("link", { name: "Question 0" }).click();
  await see("Appended");
  assert.deepEqual(await page.locator(".request").allTextContents(), [...said.slice(5), "Appended"]);
  await page.waitForFunction(
    () => [...document.querySelectorAll(".request")].at(-1).getBoundingClientRect().top < innerHeight,
  );
  await press("Show earlier messages");
  await page.locator(".request", { hasText: "Question 0" }).waitFor();
  assert.deepEqual(await page.locator(".request").allTextContents(), [...said, "Appended"]);
  assert.equal(await page.locator(".earlier button").count(), 0);
});

test("a conversation whose messages come in several short pages is shown whole", async (t) => {
  const { page, errand, proxy } = await openConsole(t, chat);
  const said = ["One", "Two", "Three", "Four", "Five"];
  for (const word of said) {
    // Spaces take the browser less time to lay out than words.
    const messages = [{ role: "user", content: `${word}${" ".repeat(1_500_000)}end` }];
    await errand.api("conversations/long/messages", { messages });
  }
  assert.equal((await errand.api("conversations/long/messages")).items.length, 2);
  await page.goto(`${proxy.url}#conversation=long`);
  await page.locator(".request").first().waitFor();
  const shown = await page.locator(".request").evaluateAll((all) => all.map((it) => it.textContent.replace(/ +/, " ")));
  assert.deepEqual(
    shown,
    said.map((word) => `${word} end`),
  );
});

test("a search of the memory shows a hit in a tool's result", async (t) => {
  const shop = await mock(t, () => ({ carrier: "Pelican Freight" }));
  const config = `[tools.parcel]\nurl = "${shop.url}/parcel"\nmethod = "GET"`;
  const script = ({ hasResults }) => [hasResults ? "It is on its way." : calls("parcel", {})];
  const { page, send, answer, press } = await openConsole(t, script, { config });
  await send("Where is my order?");
  await answer();
  await press("Memory");
  await page.getByRole("searchbox").fill("pelican");
  await press("Search");
  const hit = page.getByRole("dialog").locator(".card", { hasText: "It is on its way." });
  assert.match(await hit.locator(".muted").textContent(), /^parcel.*Pelican Freight/s);
});

test("an earlier turn's work unfolds, with each call under its own plan", async (t) => {
  const sum = (expression) => [calls("calculator", { expression })];
  const replies = [sum("1+1"), sum("2+2"), ["Four."], ["Welcome."]];
  const { page, send, answer } = await openConsole(t, () => replies.shift());
  await send("Add twice");
  await answer();
  await send("Thanks");
  await answer(2);
  await page.reload();
  await page.getByText("2 steps · 2 tool calls").click();
  await page.locator(".plan .review").nth(1).waitFor({ state: "attached" });
  const gists = await page
    .locator(".plan")
    .evaluateAll((plans) => plans.map((it) => it.querySelector(".gist").textContent));
  assert.deepEqual(gists, ["1+1", "2+2"]);
  assert.deepEqual(await page.locator(".prose").allTextContents(), ["Four.", "Welcome."]);
});

test("a run goes on while another conversation is open, and each keeps its draft", async (t) => {
  const rest = gate();
  const { page, send, see, answer } = await openConsole(t, () => ["Started, ", rest, "finished."]);
  const field = page.getByRole("textbox", { name: "Message" });
  await send("Slow job");
  await see("Started,");
  await field.fill("A draft");
  await page.getByRole("link", { name: "New conversation" }).click();
  await see("What needs doing?");
  assert.equal(await field.inputValue(), "");
  rest.open();
  await page.goBack();
  assert.equal(await answer(), "Started, finished.");
  assert.equal(await field.inputValue(), "A draft");
});

test("memory is shown and searched, and a conversation is erased after a question", { timeout: 60_000 }, async (t) => {
  const env = { CONTEXT_WINDOW_SIZE: "2", CONVERSATION_MEMORY_THRESHOLD: "3" };
  const { page, send, answer, press, see, errand, screenshot } = await openConsole(t, chat, { env });
  for (const [turn, text] of ["My dog is called Biscuit", "We leave in May"].entries()) {
    await send(text);
    await answer(turn + 1);
  }
  const [{ conversation_id }] = (await errand.api("conversations")).items;
  while (!(await errand.api(`conversations/${conversation_id}/memory`)).summary) await setTimeout(20);
  await press("Memory");
  for (const text of [MEMORY.summary, ...MEMORY.facts, ...MEMORY.open_tasks]) await see(text);
  await page.getByRole("searchbox").fill("biscuit");
  await press("Search");
  await page.getByRole("dialog").getByText("My dog is called Biscuit").waitFor();
  await screenshot("memory");
  await page.keyboard.press("Escape");

  await press("Erase this conversation");
  await screenshot("erase");
  await press("Erase");
  await see("Your conversations will appear here.");
  assert.deepEqual((await errand.api("conversations")).items, []);
  await page.goBack();
  await see("There is no such conversation.");
});

test("a key is asked for, refused if wrong, kept over a reload and forgotten on request", async (t) => {
  const key = "the-key-of-the-sign-in-test";
  const { page, signIn, see, send, answer, press, screenshot } = await openConsole(t, chat, {
    env: { ERRAND_API_KEYS: `web:${key}` },
  });
  await signIn("wrong");
  await see("did not accept that key");
  await screenshot("key");
  await signIn(` ${key} `);
  await send("A private matter");
  await answer();
  await page.reload();
  assert.equal(await answer(), "Noted.");
  await press("Forget the key");
  await see("This service needs a key");
  assert.equal(await page.getByText("A private matter").count(), 0);
});

test("the chosen agent runs the message", async (t) => {
  const config = '[agents.quiet]\ninstructions = "Say little."\ntools = ["clock"]\nmode = "react"';
  const script = ({ hasResults, last }) => [hasResults ? last : calls("calculator", { expression: "1+1" })];
  const { page, send, answer } = await openConsole(t, script, { config });
  await page.getByLabel("Agent").selectOption("quiet");
  await send("Add");
  assert.match(await answer(), /no tool named calculator/);
});

test("on a phone the conversations are in a drawer, and the chosen theme is kept", async (t) => {
  const { page, send, answer, press, see, screenshot } = await openConsole(t, chat, { device: PHONE });
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await send("Hello");
  await answer();
  assert.ok(await page.getByRole("navigation").isHidden());
  await press("Show conversations");
  await screenshot("drawer");
  const light = await background();
  await press("Switch between light and dark");
  await page.getByRole("link", { name: "New conversation" }).click();
  await see("What needs doing?");
  assert.ok(await page.getByRole("navigation").isHidden());
  await page.reload();
  assert.notEqual(await background(), light);
});

test("the prompt to erase names its conversation, and it and the memory close on navigation", async (t) => {
  const { page, press, see, errand } = await openConsole(t, chat);
  for (const user_input of ["Apples", "Bananas"]) await errand.api("agent/call_agent", { user_input });
  await page.reload();
  const open = async (name) => {
    await page.getByRole("link", { name }).click();
    await page.getByRole("heading", { name, level: 1 }).waitFor();
  };
  await open("Apples");
  for (const name of ["Erase this conversation", "Memory"]) {
    await open("Bananas");
    await press(name);
    await see(name === "Memory" ? "Summary" : "Erase “Bananas”?");
    await page.goBack();
    await page.getByRole("dialog").waitFor({ state: "hidden" });
  }
  await open("Bananas");
  await press("Erase this conversation");
  await press("Erase");
  await see("What needs doing?");
  const titles = (await errand.api("conversations")).items.map(({ title }) => title);
  assert.deepEqual(titles, ["Apples"]);
});
