import assert from "node:assert/strict";
import test from "node:test";
import OpenAI from "openai";
import { PHOTO, PLOT, draws, halfway, opened, pictureIn, plansTwoSums, says, stage, stored } from "./stage.js";

const request = { model: "default", messages: [{ role: "user", content: "Add up" }] };
const connect = ({ url }) => new OpenAI({ baseURL: `${url}/v1`, apiKey: "unused" });

test("openai lists the agents and completes a planned run", async (t) => {
  const client = connect(await stage(t, [plansTwoSums, says("It is 405.")]));
  assert.equal((await client.models.list()).data[0].id, "default");
  const [{ message }] = (await client.chat.completions.create(request)).choices;
  assert.equal(message.content, "It is 405.");
  assert.match(message.reasoning_content, /Plan: Add up\n1\. Sum 1\n2\. Sum 2.*calculator gave: 405/s);
});

test("openai streams a planned run", async (t) => {
  const client = connect(await stage(t, [plansTwoSums, says("It is 405.")]));
  const stream = client.chat.completions.stream({ ...request, stream_options: { include_usage: true } });
  const { choices, usage } = await stream.finalChatCompletion();
  assert.equal(choices[0].message.content, "Let me see.\n\nIt is 405.");
  assert.deepEqual([choices[0].finish_reason, choices[0].message.tool_calls], ["stop", undefined]);
  assert.ok(usage.total_tokens > 0);
});

test("openai raises when a provider fails in the middle of the text", async (t) => {
  const { reply, go } = halfway();
  const client = connect(await stage(t, [reply], [says("Another answer.")]));
  let text = "";
  const reading = async () => {
    for await (const chunk of await client.chat.completions.create({ ...request, stream: true })) {
      text += chunk.choices[0].delta.content ?? "";
      if (text) go();
    }
  };
  await assert.rejects(reading, { code: "answer_interrupted" });
  assert.equal(text, "Half an");
});

test("openai does not retry a run that failed after its tools", async (t) => {
  const errand = await stage(t, [plansTwoSums]);
  await assert.rejects(connect(errand).chat.completions.create(request), {
    status: 502,
    code: "providers_unavailable",
  });
  assert.equal((await (await fetch(`${errand.url}/api/runs`)).json()).items.length, 1);
});

test("openai's retry after its own timeout does not repeat tools", async (t) => {
  const errand = await stage(t, [plansTwoSums, halfway().reply, plansTwoSums]);
  await assert.rejects(connect(errand).chat.completions.create(request, { timeout: 3000 }), { status: 409 });
  assert.equal(errand.asked.length, 2);
});

test("openai sends a picture and gets a plot, streamed or not", async (t) => {
  const errand = await stage(t, [draws, says("Here."), draws, says("Again.")]);
  const { completions } = connect(errand).chat;
  const picture = { type: "image_url", image_url: { url: `data:image/png;base64,${PHOTO}` } };
  const messages = [{ role: "user", content: [{ type: "text", text: "Plot this" }, picture] }];
  const [{ message }] = (await completions.create({ ...request, messages })).choices;
  assert.equal(await opened(pictureIn(message.content)), PLOT);

  messages.push(message, { role: "user", content: "Again" });
  assert.equal(await opened(pictureIn(await completions.stream({ ...request, messages }).finalContent())), PLOT);
  assert.deepEqual(await stored(errand), [PHOTO, PLOT, PLOT]);
});
