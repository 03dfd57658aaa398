import js from "@eslint/js";
import globals from "globals";

const CONSOLE = "web/**";

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: [CONSOLE], languageOptions: { globals: globals.node } },
  // The browser tests hand functions to the page.
  {
    files: [CONSOLE, "tests/console/**"].map((folder) => `${folder}/*.js`),
    languageOptions: { globals: globals.browser },
  },
  {
    files: [`${CONSOLE}/*.js`],
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"].map((property) => ({
          property,
          message: "Text from models and tools must stay text: build nodes with dom.js.",
        })),
      ],
    },
  },
];
