// Opens the console in Chromium. Every test reaches it through a proxy, under a path prefix.

import assert from "node:assert/strict";
import { join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";

import { startErrand } from "./errand.js";
import { reverseProxy, scriptedModel } from "./servers.js";

export const PHONE = { viewport: { width: 375, height: 740 }, isMobile: true, hasTouch: true };

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ],
});
after(() => browser.close());

/** The test fails if the page throws or runs into its content security policy. */
export async function openConsole(t, script, { env = {}, config = "", device = {} } = {}) {
  const context = await browser.newContext({ viewport: { width: 1180, height: 800 }, ...device });
  t.after(() => context.close());
  const model = await scriptedModel(t, script);
  const provider = { OPENAI_API_KEY: "unused", OPENAI_API_BASE_URL: `${model.url}/v1`, OPENAI_MODEL: "scripted" };
  const errand = await startErrand(t, { ...provider, ...env }, config);
  const proxy = await reverseProxy(t, () => errand.url);

  const faults = [];
  t.after(() => assert.deepEqual(faults, []));
  const openTab = async (url = proxy.url) => {
    const page = await context.newPage();
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on(
      "console",
      (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()),
    );
    await page.goto(url);
    return controls(page);
  };
  return { ...(await openTab()), model, errand, proxy, openTab };
}

/** The middle of an element, for presses that do not wait for it to be ready, as a person's do not. */
export async function middleOf(locator) {
  const { x, y, width, height } = await locator.boundingBox();
  return [x + width / 2, y + height / 2];
}

function controls(page) {
  return {
    page,
    field: page.getByRole("textbox", { name: "Message" }),
    /** The first button of that name, once it takes a press. */
    async ready(name) {
      const button = page.getByRole("button", { name, exact: true }).first();
      await button.click({ trial: true });
      return button;
    },
    see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    press: (name) => page.getByRole("button", { name, exact: typeof name === "string" }).click(),
    async send(text) {
      await page.getByRole("textbox", { name: "Message" }).fill(text);
      await page.getByRole("button", { name: "Send" }).click();
    },
    async signIn(key, { remember = false } = {}) {
      await page.getByLabel("Remember on this device").setChecked(remember);
      await page.getByLabel("API key").fill(key);
      await Promise.all([page.waitForEvent("load"), page.getByRole("button", { name: "Continue" }).click()]);
    },
    /** The last answer, once that many turns have ended. */
    async answer(turns = 1) {
      await page
        .locator(".ending footer")
        .nth(turns - 1)
        .waitFor();
      return page.locator(".prose").last().textContent();
    },
    /** Saves both themes if $SCREENSHOTS names a folder. */
    async screenshot(name) {
      if (!process.env.SCREENSHOTS) return;
      for (const colorScheme of ["dark", "light"]) {
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`) });
      }
    },
  };
}
