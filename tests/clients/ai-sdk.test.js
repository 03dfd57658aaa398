import assert from "node:assert/strict";
import test from "node:test";
import { setTimeout } from "node:timers/promises";
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { halfway, plansTwoSums, refundsTwo, says, stage } from "./stage.js";

/** What `useChat` wraps, with its state in a plain object. */
class Chat extends AbstractChat {
  constructor({ url }, messages = []) {
    const state = {
      status: "ready",
      messages,
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
      snapshot: (value) => structuredClone(value),
    };
    super({
      id: "chat",
      state,
      transport: new DefaultChatTransport({ api: `${url}/api/ai-sdk` }),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
      onToolCall: () => assert.fail("the server runs its own tools"),
    });
  }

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

test("useChat completes a planned run, and regenerates it", async (t) => {
  const errand = await stage(t, [plansTwoSums, says("It is 405."), says("Again.")]);
  const chat = new Chat(errand);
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

for (const [outcome, fallback, texts, status] of [
  ["the next provider's answer", [says("It is 405.")], ["Let me see.", "It is 405."], "ready"],
  ["an error", [], ["Let me see."], "error"],
]) {
  test(`useChat drops a failed provider's text for ${outcome}`, async (t) => {
    const { reply, go } = halfway();
    const chat = new Chat(await stage(t, [plansTwoSums, reply], fallback));
    await Promise.all([chat.sendMessage({ text: "Add up" }), chat.until("Half an").then(go)]);
    assert.deepEqual([chat.parts("text", "text"), chat.status], [texts, status]);
    assert.deepEqual(chat.parts("dynamic-tool", "output"), ["363", "405"]);
  });
}

test("useChat approves one call and denies another", async (t) => {
  const errand = await stage(t, [refundsTwo, says("One refunded.")]);
  const chat = new Chat(errand);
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

test("useChat resumes after a reload", async (t) => {
  const { reply, go } = halfway(" answer.");
  const errand = await stage(t, [plansTwoSums, reply]);
  const before = new Chat(errand);
  await Promise.all([before.sendMessage({ text: "Add up" }), before.until("Half an").then(before.stop)]);

  const after = new Chat(errand, before.messages.slice(0, 1));
  await Promise.all([after.resumeStream(), after.until("Half an").then(go)]);
  assert.deepEqual([after.parts("text", "text"), after.status], [["Half an answer."], "ready"]);
  assert.deepEqual(after.parts("dynamic-tool", "output"), ["363", "405"]);
});
