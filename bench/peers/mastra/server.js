// Mastra's built-in routes on its Hono adapter.
import { serve } from '@hono/node-server';
import { Mastra } from '@mastra/core';
import { Agent } from '@mastra/core/agent';
import { createTool } from '@mastra/core/tools';
import { MastraServer } from '@mastra/hono';
import { LibSQLStore } from '@mastra/libsql';
import { Memory } from '@mastra/memory';
import { Hono } from 'hono';
import { z } from 'zod';

const env = process.env;
const product = term => term.split('*').reduce((p, n) => p * Number(n.replace(/[()]/g, '')), 1);

const calculator = createTool({
  id: 'calculator',
  description: 'Evaluate an arithmetic expression.',
  inputSchema: z.object({ expression: z.string() }),
  execute: async ({ expression }) => expression.split('+').reduce((sum, term) => sum + product(term), 0),
});

const agent = new Agent({
  id: 'calc',
  name: 'calc',
  instructions: 'You are a helpful assistant.',
  model: { id: 'local/mock', url: env.OPENAI_BASE_URL, apiKey: env.OPENAI_API_KEY },
  tools: { calculator },
  // Mastra's default is a short window; the other peers send everything.
  memory: new Memory({ options: { lastMessages: 10_000 } }),
});

const mastra = new Mastra({
  agents: { calc: agent },
  storage: new LibSQLStore({ id: 'store', url: `file:${env.DB}` }),
  logger: false,
});

const app = new Hono().get('/health', c => c.text('ok'));
await new MastraServer({ app, mastra }).init();
serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(env.PORT) });
