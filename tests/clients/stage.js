// The built binary behind two scripted providers, with a shop whose refunds need approval.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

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

const sum = (id, expression) => ({ id, description: `Sum ${id}`, tool: "calculator", arguments: { expression } });
const steps = [sum(1, "121*3"), sum(2, "{{step.1}} + 42")];

export const plansTwoSums = calls("Let me see.", ["submit_plan", { goal: "Add up", summary: "Two sums", steps }]);
export const refundsTwo = calls("", ["refund", { order: "a" }], ["refund", { order: "b" }]);

/** Writes "Half an" and, once `go` is called, ends with `rest`. Without `rest` the connection breaks there. */
export function halfway(rest) {
  let go;
  const released = new Promise((resolve) => (go = resolve));
  const reply = async (response) => {
    response.write(chunk({ content: "Half an" }));
    await released;
    if (rest) says(rest)(response);
    else response.destroy();
  };
  return { reply, go };
}

async function listen(test, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  test.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** A provider that has given all its replies refuses further requests. */
async function provider(test, name, replies, asked) {
  const url = await listen(test, async (request, response) => {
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
  const cwd = await mkdtemp(join(tmpdir(), "errand-"));
  const config = `[tools.refund]
description = "Refund an order."
method = "POST"
url = "${shop}"
parameters = { type = "object", properties = { order = { type = "string" } } }
approval = true`;
  await writeFile(join(cwd, "errand.toml"), config);
  const env = {
    ERRAND_TOOLS: "calculator",
    ...(await provider(test, "GROQ", replies, asked)),
    ...(await provider(test, "OPENAI", fallbackReplies, asked)),
  };
  const errand = spawn(process.env.ERRAND_BIN, ["serve", "--port", "0"], { cwd, env });
  const exited = once(errand, "exit");
  test.after(async () => {
    errand.kill("SIGKILL");
    await exited;
    await rm(cwd, { recursive: true });
  });
  const url = await new Promise((resolve, reject) => {
    const log = [];
    exited.then(() => reject(new Error(`errand stopped: ${log.join("\n")}`)));
    createInterface(errand.stderr).on("line", (line) => {
      log.push(line);
      if (line.includes('"listening"')) resolve(JSON.parse(line).url);
    });
  });
  return { url, asked, refunded };
}
