// Shows a report inside the app. It is the very page that the user downloads.

import { h } from "./dom.js";

/** Return the parts of a report's page. butfor wrote it, with all of the user's text escaped. */
export function parts(page) {
  const parsed = new DOMParser().parseFromString(page, "text/html");
  const header = parsed.querySelector("header");
  return {
    tone: header.className,
    answer: header.querySelector("h1").textContent,
    style: h("style", null, `@scope (.report) { ${parsed.querySelector("style").textContent} }`),
    main: parsed.querySelector("main"),
  };
}

export function report(page, ...actions) {
  const { tone, answer, style, main } = parts(page);
  return [
    h("div", { class: `verdict ${tone}` }, h("h2", { tabindex: -1 }, answer), h("div", { class: "actions" }, actions)),
    h("div", { class: "report" }, style, [...main.childNodes]),
  ];
}

export const download = (investigation, name, text, folder) =>
  h("a", { class: "button", href: investigation.download(name, folder), download: name }, text);
