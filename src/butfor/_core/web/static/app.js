// Shows the page that the address names. Every screen has an address, so Back and reload work.

import { Investigation, about, address } from "./api.js";
import { button, h, note, problem, put } from "./dom.js";
import { showComparison, showHistory } from "./history.js";
import { showHome } from "./home.js";
import { showRun } from "./run.js";

const root = document.getElementById("root");
let open = null; // the investigation that is shown, or was last
let leaving = new AbortController();

async function showInvestigation(page, signal, id, view = "", ...rest) {
  const investigation = (open = open?.id === id ? open : new Investigation(id));
  await investigation.refresh();
  const own = await import(about.kinds[investigation.kind].static ? address(`examples/${investigation.kind}/page.js`) : "./setup.js");
  if (signal.aborted) return;
  const isDraft = !["runs", "compare"].includes(view);
  const [holder, notice] = [h("div"), h("div", { role: "status" })];

  function draw() {
    const area = h("section"); // a page that is left goes on drawing into its own element, unseen
    put(holder, area);
    mark();
    if (isDraft) return own.show(area, investigation, view);
    if (view === "compare") return showComparison(area, investigation, rest);
    return rest.length ? showRun(area, investigation, ...rest) : showHistory(area, investigation);
  }

  const steps = Object.entries({ undo: "Undo", redo: "Redo" }).map(([direction, text]) => [direction, button(text, async () => {
    await investigation.step(direction);
    put(notice);
    await draw();
  }, "quiet")]);
  const mark = () => steps.forEach(([direction, control]) => (control.ariaDisabled = String(!investigation[direction])));
  investigation.addEventListener("draft", ({ detail }) => {
    mark();
    if (detail.crossed) put(notice, note("This was also changed in another tab. Undo brings that version back."));
  }, { signal });
  document.addEventListener("visibilitychange", async () => !document.hidden && isDraft && (await investigation.refresh()) && draw(), { signal });

  const rename = ({ target }) => {
    target.value = target.value.trim() || investigation.title;
    document.title = `${target.value} · butfor`;
    return investigation.rename(target.value);
  };
  const tabs = [...own.tabs, ["History", "runs"]].map(([text, to]) =>
    h("a", { href: investigation.page(to), "aria-current": to === (isDraft ? view : "runs") && "page" }, text));
  document.title = `${investigation.title} · butfor`;
  put(page,
    h("h1", { class: "title" }, h("input", { "aria-label": "Title", value: investigation.title, maxlength: 200, onchange: rename })),
    h("nav", { class: "tabs", "aria-label": "This investigation" }, tabs, isDraft && h("span", { class: "undo" }, steps.map(([, control]) => control))),
    notice, holder);
  await draw();
}

async function route() {
  const parts = location.hash.match(/^#\/([\w/]+)$/)?.[1].split("/");
  const page = h("div");
  leaving.abort();
  leaving = new AbortController();
  put(root, page);
  try {
    await (parts ? showInvestigation(page, leaving.signal, ...parts) : showHome(page));
  } catch (error) {
    put(page, h("h1", null, "This page cannot be shown"), problem(error.message));
  }
}

addEventListener("hashchange", () => {
  root.focus({ preventScroll: true });
  route();
});
// The second click of a double click would start the work again, or land on the next page's Cancel.
let startedWork = false;
addEventListener("click", (event) => {
  if (event.detail < 2) startedWork = Boolean(event.target.closest(".primary, .need"));
  else if (startedWork) (event.preventDefault(), event.stopPropagation());
}, { capture: true });
addEventListener("unhandledrejection", ({ reason }) => {
  root.querySelector(":scope > .problem")?.remove();
  root.prepend(problem(reason.message));
  root.firstChild.scrollIntoView();
});
route();
