// Shows the page that the address names: the list, or one investigation.

import { Investigation, address } from "./api.js";
import { h, problem, put } from "./dom.js";
import { showHome } from "./home.js";

const root = document.getElementById("root");

async function showInvestigation(page, id) {
  const investigation = await Investigation.open(id);
  const { kind } = investigation;
  const own = kind === "audit" || kind === "ask";
  const { show } = await import(own ? `./${kind}.js` : address(`examples/${kind}/page.js`));
  const rename = ({ target }) => {
    target.value = investigation.title = target.value.trim() || investigation.title;
    document.title = `${investigation.title} · butfor`;
    investigation.save();
  };
  const name = h("input", { "aria-label": "Title", value: investigation.title, maxlength: 200, onchange: rename });
  const body = h("div");
  document.title = `${investigation.title} · butfor`;
  put(page, h("h1", { class: "title" }, name), body);
  await show(body, investigation);
}

async function route() {
  const id = location.hash.match(/^#\/(\w+)$/)?.[1];
  const page = h("div"); // a page that is left goes on drawing into its own element, unseen
  put(root, page);
  try {
    await (id ? showInvestigation(page, id) : showHome(page));
  } catch (error) {
    put(page, h("h1", null, "This page cannot be shown"), problem(error.message));
  }
}

addEventListener("hashchange", () => route().then(() => root.focus({ preventScroll: true })));
addEventListener("unhandledrejection", ({ reason }) => {
  root.querySelector(":scope > .problem")?.remove();
  root.prepend(problem(reason.message));
  root.firstChild.scrollIntoView();
});
route();
