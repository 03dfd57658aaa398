import assert from "node:assert/strict";
import test from "node:test";
import { HttpAgent } from "@ag-ui/client";
import {
  PHOTO,
  PLOT,
  draws,
  halfway,
  opened,
  pictureIn,
  plansTwoSums,
  refundsTwo,
  says,
  stage,
  stored,
} from "./stage.js";

const connect = ({ url }) =>
  new HttpAgent({ url: `${url}/api/ag-ui`, initialMessages: [{ id: "u1", role: "user", content: "Go" }] });
const contents = (agent, role) =>
  agent.messages.filter((message) => message.role === role && message.content).map((message) => message.content);

test("HttpAgent completes two planned runs in one thread", async (t) => {
  const errand = await stage(t, [plansTwoSums, says("It is 405."), plansTwoSums, says("Still 405.")]);
  const [agent, steps] = [connect(errand), []];
  await agent.runAgent({}, { onStepFinishedEvent: ({ event }) => void steps.push(event.stepName) });
  assert.deepEqual(steps, ["1. Sum 1", "2. Sum 2"]);
  assert.deepEqual(contents(agent, "assistant"), ["Let me see.", "It is 405."]);
  assert.deepEqual(contents(agent, "reasoning"), ["This needs tools."]);
  const statuses = contents(agent, "activity").map((plan) => plan.steps.map((step) => step.status));
  assert.deepEqual(statuses, [["completed", "completed"]]);

  agent.addMessage({ id: "u2", role: "user", content: "Again" });
  await agent.runAgent();
  assert.deepEqual(contents(agent, "tool"), ["363", "405", "363", "405"]);
  assert.match(JSON.stringify(errand.asked[2]), /It is 405/);
});

for (const [outcome, fallback, texts, expectedErrors] of [
  ["the next provider's answer", [says("It is 405.")], ["Let me see.", "It is 405."], []],
  ["an error", [], ["Let me see."], ["providers_unavailable"]],
]) {
  test(`HttpAgent drops a failed provider's text for ${outcome}`, async (t) => {
    const { reply, go } = halfway();
    const [agent, errors] = [connect(await stage(t, [plansTwoSums, reply], fallback)), []];
    const subscriber = {
      onTextMessageContentEvent: ({ event }) => void (event.delta === "Half an" && go()),
      onRunErrorEvent: ({ event }) => void errors.push(event.code),
    };
    await agent.runAgent({}, subscriber);
    assert.deepEqual([contents(agent, "assistant"), errors], [texts, expectedErrors]);
    assert.deepEqual([contents(agent, "tool"), contents(agent, "activity").length], [["363", "405"], 1]);
  });
}

test("HttpAgent approves one call and denies another", async (t) => {
  const errand = await stage(t, [refundsTwo, says("One refunded.")]);
  const agent = connect(errand);
  await agent.runAgent();
  assert.deepEqual([errand.refunded, agent.pendingInterrupts.length], [[], 2]);

  const resume = agent.pendingInterrupts.map(({ id }, index) => ({
    interruptId: id,
    status: "resolved",
    payload: { approved: index === 0 },
  }));
  await agent.runAgent({ resume });
  assert.deepEqual([errand.refunded, agent.pendingInterrupts], [["a"], []]);
  assert.deepEqual([contents(agent, "assistant"), contents(agent, "tool").length], [["One refunded."], 2]);
});

test("HttpAgent sends a picture and gets a plot, and keeps both when text is taken back", async (t) => {
  const { reply, go } = halfway();
  const errand = await stage(t, [draws, reply], [says("Here."), says("Hello.")]);
  const content = [{ type: "image", source: { type: "data", value: PHOTO, mimeType: "image/png" } }];
  const agent = new HttpAgent({
    url: `${errand.url}/api/ag-ui`,
    initialMessages: [{ id: "u1", role: "user", content }],
  });
  await agent.runAgent({}, { onTextMessageContentEvent: ({ event }) => void (event.delta === "Half an" && go()) });
  const [answer, files] = contents(agent, "assistant");
  assert.deepEqual([answer, await opened(pictureIn(files))], ["Here.", PLOT]);
  assert.equal(await opened(contents(agent, "user")[0][0].source.value), PHOTO);

  agent.addMessage({ id: "u2", role: "user", content: "Hi" });
  await agent.runAgent();
  assert.deepEqual([contents(agent, "assistant").at(-1), await stored(errand)], ["Hello.", [PHOTO, PLOT]]);
});
