// The built binary behind two scripted providers, with a shop whose refunds need approval and a tool that draws.
import { json } from "node:stream/consumers";
import { startErrand } from "../console/support/errand.js";
import { gate, listen } from "../console/support/servers.js";

const chunk = (delta, finish_reason = null) => `data: ${JSON.stringify({ choices: [{ delta, finish_reason }] })}\n\n`;
const end = (response, reason) => response.end(`${chunk({}, reason)}data: [DONE]\n\n`);

export const says = (text) => (response) => {
  for (const content of text.split(/(?<= )/)) response.write(chunk({ content }));
  end(response, "stop");
};

export const calls = (content, ...called) => {
  const tool_calls = called.map(([name, input], index) => ({
    index,
    id: `c${index}`,
    function: { name, arguments: JSON.stringify(input) },
  }));
  return (response) => {
    response.write(chunk({ reasoning: "This needs tools." }) + chunk({ content }) + chunk({ tool_calls }));
    end(response, "tool_calls");
  };
};

export const draws = calls("", ["draw", {}]);

/** One red pixel, and one blue. */
export const PHOTO = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
export const PLOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPj/HwADBwIAMCbHYQAAAABJRU5ErkJggg==";

/** What a link gives without any header, as base64. */
export const opened = async (url) => Buffer.from(await (await fetch(url)).arrayBuffer()).toString("base64");
export const pictureIn = (markdown) => markdown.match(/^!\[.*\]\((.*)\)$/m)[1];

/** The bytes of the files that are stored, oldest first. */
export async function stored({ url }) {
  const { items } = await (await fetch(`${url}/api/files`)).json();
  return Promise.all(items.reverse().map((file) => opened(url + file.url)));
}

const sum = (id, expression) => ({ id, description: `Sum ${id}`, tool: "calculator", arguments: { expression } });
const steps = [sum(1, "121*3"), sum(2, "{{step.1}} + 42")];

export const plansTwoSums = calls("Let me see.", ["submit_plan", { goal: "Add up", summary: "Two sums", steps }]);
export const refundsTwo = calls("", ["refund", { order: "a" }], ["refund", { order: "b" }]);

/** Writes "Half an" and, once `go` is called, ends with `rest`. Without `rest` the connection breaks there. */
export function halfway(rest) {
  const released = gate();
  const reply = async (response) => {
    response.write(chunk({ content: "Half an" }));
    await released;
    if (rest) says(rest)(response);
    else response.destroy();
  };
  return { reply, go: released.open };
}

/** A provider that has given all its replies refuses further requests. */
async function provider(test, name, replies, asked) {
  const { url } = await listen(test, async (request, response) => {
    asked.push(await json(request));
    const reply = replies.shift();
    response.writeHead(reply ? 200 : 401, { "content-type": "text/event-stream" });
    if (reply) await reply(response);
    else response.end();
  });
  return { [`${name}_API_BASE_URL`]: url, [`${name}_API_KEY`]: "key", [`${name}_MODEL`]: "scripted" };
}

export async function stage(test, replies, fallbackReplies = []) {
  const [asked, refunded] = [[], []];
  const shop = await listen(test, async (request, response) => {
    refunded.push((await json(request)).order);
    response.end("refunded");
  });
  const plotter = await listen(test, (_, response) => {
    response.writeHead(200, { "content-type": "image/png" }).end(Buffer.from(PLOT, "base64"));
  });
  const config = `[tools.draw]
description = "Draw a plot."
method = "GET"
url = "${plotter.url}"
parameters = { type = "object" }

[tools.refund]
description = "Refund an order."
method = "POST"
url = "${shop.url}"
parameters = { type = "object", properties = { order = { type = "string" } } }
approval = true`;
  const env = {
    ...(await provider(test, "GROQ", replies, asked)),
    ...(await provider(test, "OPENAI", fallbackReplies, asked)),
  };
  const { url } = await startErrand(test, env, config);
  return { url, asked, refunded };
}
