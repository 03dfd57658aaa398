// The real binary, on a database of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

export async function startErrand(t, settings, config) {
  const cwd = await mkdtemp(join(tmpdir(), "errand-console-"));
  await writeFile(join(cwd, "errand.toml"), config);
  const env = { ERRAND_PORT: "0", ERRAND_TOOLS: "calculator,clock", ...settings };
  let child;
  const errand = {
    url: undefined,
    async start() {
      child = spawn(resolve(process.env.ERRAND_BIN), ["serve"], { cwd, env, stdio: ["ignore", "ignore", "pipe"] });
      let log = "";
      for await (const line of createInterface(child.stderr)) {
        if (line.includes('"listening"')) errand.url = JSON.parse(line).url;
        if (errand.url) return void child.stderr.resume();
        log += line;
      }
      throw new Error(`The service did not start: ${log}`);
    },
    async kill() {
      errand.url = undefined;
      if (child.kill("SIGKILL")) await once(child, "exit");
    },
    async api(path, body) {
      const post = body && {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify(body),
      };
      const response = await fetch(`${errand.url}/api/${path}`, post);
      if (!response.ok) throw new Error(await response.text());
      return response.json();
    },
  };
  t.after(async () => {
    await errand.kill();
    await rm(cwd, { recursive: true });
  });
  await errand.start();
  return errand;
}
