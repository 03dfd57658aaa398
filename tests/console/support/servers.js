// Loopback servers that a test starts: a scripted model, a proxy and plain mocks.

import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { text } from "node:stream/consumers";

export async function listen(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(server, { url: `http://127.0.0.1:${server.address().port}` });
}

/** Answers with what `reply` gives for the path, and keeps each path in `seen`. */
export async function mock(t, reply = () => ({})) {
  const seen = [];
  const { url } = await listen(t, async (request, response) => {
    seen.push(request.url);
    const body = await reply(request.url);
    const isPicture = Buffer.isBuffer(body);
    response.setHeader("content-type", isPicture ? "image/png" : "application/json");
    response.end(isPicture ? body : JSON.stringify(body));
  });
  return { url, seen };
}

/** A promise that the test resolves with `open`. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

/** One call of the tool for each set of arguments, which may be JSON text. */
export const calls = (name, ...sets) => ({
  tool_calls: sets.map((args, index) => ({
    index,
    id: `c${index}`,
    type: "function",
    function: { name, arguments: typeof args === "string" ? args : JSON.stringify(args) },
  })),
});

export const CUT_OFF = Symbol("the stream breaks");

/** `script` gives the parts of each reply: text, a call, a gate to wait at, or CUT_OFF. A number is an error status. */
export async function scriptedModel(t, script) {
  const asked = [];
  const { url } = await listen(t, async (request, response) => {
    const { messages, response_format } = JSON.parse(await text(request));
    const last = messages.at(-1);
    asked.push({
      system: messages[0].content,
      last: last.content,
      hasResults: last.role === "tool",
      schema: response_format?.json_schema?.name,
    });
    const parts = script(asked.at(-1));
    if (typeof parts === "number") return response.writeHead(parts).end("{}");

    const send = (choice, usage) => response.write(`data: ${JSON.stringify({ choices: [choice], usage })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const part of parts) {
      if (part === CUT_OFF) return response.destroy();
      if (part instanceof Promise) await part;
      else send({ delta: typeof part === "string" ? { content: part } : part });
    }
    const finish_reason = parts.some((part) => part.tool_calls) ? "tool_calls" : "stop";
    send({ delta: {}, finish_reason }, { prompt_tokens: 600, completion_tokens: 40 });
    response.end("data: [DONE]\n\n");
  });
  return { url, asked };
}

const PREFIX = "/errand";

/** Serves `upstream()` under a path prefix, and gives 502 while that is away or `loses` the reply. */
export async function reverseProxy(t, upstream) {
  const proxy = { loses: () => false };
  const { url } = await listen(t, (request, response) => {
    const { url, method, headers } = request;
    const fail = () => (response.headersSent ? response.destroy() : response.writeHead(502).end("Bad Gateway"));
    if (!url.startsWith(`${PREFIX}/`)) return response.writeHead(404).end();
    if (!upstream()) return fail();
    const onward = forward(upstream() + url.slice(PREFIX.length), { method, headers }, (reply) => {
      if (proxy.loses(request)) return fail();
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      reply.on("error", fail).pipe(response);
    });
    response.on("close", () => onward.destroy());
    request.pipe(onward.on("error", fail));
  });
  return Object.assign(proxy, { url: `${url}${PREFIX}/` });
}
