import assert from "node:assert/strict";
import test from "node:test";
import { setTimeout } from "node:timers/promises";
import * as ai7 from "ai";
import * as ai5 from "ai5";
import * as ai6 from "ai6";
import { PHOTO, PLOT, calls, draws, halfway, opened, plansTwoSums, refundsTwo, says, stage, stored } from "./stage.js";

/** What `useChat` wraps, with its state in a plain object. */
function openChat(ai, { url }, { messages = [], version } = {}) {
  const state = {
    status: "ready",
    messages,
    pushMessage: (message) => state.messages.push(structuredClone(message)),
    popMessage: () => state.messages.pop(),
    replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
    snapshot: (value) => structuredClone(value),
  };
  class Chat extends ai.AbstractChat {
    parts(type, field) {
      return (this.lastMessage?.parts ?? []).filter((part) => part.type === type).map((part) => part[field]);
    }

    async until(text) {
      while (!this.parts("text", "text").includes(text)) {
        assert.ifError(this.error);
        await setTimeout(10);
      }
    }
  }
  const headers = version && { "X-AI-SDK-Version": version };
  return new Chat({
    id: "chat",
    state,
    transport: new ai.DefaultChatTransport({ api: `${url}/api/ai-sdk`, headers }),
    sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses,
    onToolCall: () => assert.fail("the server runs its own tools"),
  });
}

for (const [name, ai] of Object.entries({ "ai 5": ai5, "ai 6": ai6, "ai 7": ai7 })) {
  test(`${name} completes a planned run, and regenerates it`, async (t) => {
    const errand = await stage(t, [plansTwoSums, says("It is 405."), says("Again.")]);
    const chat = openChat(ai, errand);
    await chat.sendMessage({ text: "Add up" });
    assert.ifError(chat.error);
    assert.deepEqual(chat.parts("text", "text"), ["Let me see.", "It is 405."]);
    assert.deepEqual(chat.parts("reasoning", "text"), ["This needs tools."]);
    assert.deepEqual(chat.parts("dynamic-tool", "output"), ["363", "405"]);
    const statuses = chat.parts("data-plan", "data").map((plan) => plan.steps.map((step) => step.status));
    assert.deepEqual(statuses, [["completed", "completed"]]);

    await chat.regenerate();
    assert.deepEqual(chat.parts("text", "text"), ["Again."]);
    assert.doesNotMatch(JSON.stringify(errand.asked.at(-1)), /405/);
  });

  test(`${name} shows a call that failed, and goes on after a picture`, async (t) => {
    const errand = await stage(t, [
      calls("", ["invented", {}]),
      says("I cannot."),
      says("I cannot see it."),
      says("Hello."),
    ]);
    const chat = openChat(ai, errand);
    const picture = { type: "file", mediaType: "image/png", filename: "cat.png", url: "data:image/png;base64,AAAA" };
    await chat.sendMessage({ text: "Look", files: [picture] });
    assert.deepEqual([chat.error, chat.parts("dynamic-tool", "state")], [undefined, ["output-error"]]);
    await chat.sendMessage({ text: "Hi" });
    assert.deepEqual([chat.error, chat.parts("text", "text")], [undefined, ["Hello."]]);
    assert.match(JSON.stringify(errand.asked.at(-1)), /cat\.png/);
  });

  test(`${name} sends a picture and gets a plot`, async (t) => {
    const errand = await stage(t, [draws, says("Here."), says("Hello.")]);
    const chat = openChat(ai, errand);
    const picture = { type: "file", mediaType: "image/png", url: `data:image/png;base64,${PHOTO}` };
    await chat.sendMessage({ text: "Plot this", files: [picture] });
    assert.deepEqual([chat.error, chat.parts("file", "mediaType")], [undefined, ["image/png"]]);
    assert.equal(await opened(chat.parts("file", "url")[0]), PLOT);
    await chat.sendMessage({ text: "Hi" });
    assert.deepEqual([chat.parts("text", "text"), await stored(errand)], [["Hello."], [PHOTO, PLOT]]);
  });

  test(`${name} ends with an error part when a provider fails in the middle of the text`, async (t) => {
    const { reply, go } = halfway();
    const chat = openChat(ai, await stage(t, [reply], [says("Another answer.")]));
    await Promise.all([chat.sendMessage({ text: "Hi" }), chat.until("Half an").then(go)]);
    assert.deepEqual([chat.parts("text", "text"), chat.status], [["Half an"], "error"]);
    assert.match(chat.error.message, /^The provider failed in the middle of the answer/);
  });

  test(`${name} resumes after a reload`, async (t) => {
    const { reply, go } = halfway(" answer.");
    const errand = await stage(t, [plansTwoSums, reply]);
    const before = openChat(ai, errand);
    await Promise.all([before.sendMessage({ text: "Add up" }), before.until("Half an").then(before.stop)]);

    const after = openChat(ai, errand, { messages: before.messages.slice(0, 1) });
    await Promise.all([after.resumeStream(), after.until("Half an").then(go)]);
    assert.deepEqual([after.parts("text", "text"), after.status], [["Half an answer."], "ready"]);
    assert.deepEqual(after.parts("dynamic-tool", "output"), ["363", "405"]);
  });
}

for (const [outcome, fallback, texts, status] of [
  ["the next provider's answer", [says("It is 405.")], ["Let me see.", "It is 405."], "ready"],
  ["an error", [], ["Let me see."], "error"],
]) {
  test(`ai 7, when it says so, drops a failed provider's text for ${outcome}`, async (t) => {
    const { reply, go } = halfway();
    const chat = openChat(ai7, await stage(t, [plansTwoSums, reply], fallback), { version: "7" });
    await Promise.all([chat.sendMessage({ text: "Add up" }), chat.until("Half an").then(go)]);
    assert.deepEqual([chat.parts("text", "text"), chat.status], [texts, status]);
    assert.deepEqual(chat.parts("dynamic-tool", "output"), ["363", "405"]);
  });
}

for (const [name, ai] of Object.entries({ "ai 6": ai6, "ai 7": ai7 })) {
  test(`${name} approves one call and denies another`, async (t) => {
    const errand = await stage(t, [refundsTwo, says("One refunded.")]);
    const chat = openChat(ai, errand);
    await chat.sendMessage({ text: "Refund both" });
    assert.deepEqual(errand.refunded, []);
    const [first, second] = chat.parts("dynamic-tool", "approval");
    await chat.addToolApprovalResponse({ id: first.id, approved: true });
    await chat.addToolApprovalResponse({ id: second.id, approved: false, reason: "Too old" });
    await chat.until("One refunded.");
    assert.deepEqual(chat.parts("dynamic-tool", "state"), ["output-available", "output-denied"]);
    assert.deepEqual([errand.refunded, chat.messages.length], [["a"], 2]);
    assert.match(JSON.stringify(errand.asked.at(-1)), /Too old/);
  });
}

test("ai 5, when it says so, is never asked for an approval", async (t) => {
  const errand = await stage(t, [refundsTwo, says("I cannot refund here.")]);
  const chat = openChat(ai5, errand, { version: "5" });
  await chat.sendMessage({ text: "Refund both" });
  assert.deepEqual([chat.error, chat.parts("text", "text")], [undefined, ["I cannot refund here."]]);
  assert.deepEqual(errand.refunded, []);
});
