// The steps of an investigation: a row of buttons, and the one step that is shown.

import { h, put } from "./dom.js";

/**
 * Each step has a `name`, `ready()`, and `show(area, go)`; `go(name)` moves on.
 * The step is saved, so an investigation opens where it was left.
 */
export function showSteps(root, investigation, steps) {
  const bar = h("nav", { class: "steps", "aria-label": "Steps" });
  const holder = h("div");

  function mark() {
    put(bar, steps.map((step, index) => h("button", {
      type: "button",
      disabled: !step.ready(),
      "aria-current": step.name === investigation.state.step && "step",
      onclick: () => go(step.name),
    }, h("span", { "aria-hidden": "true" }, index + 1), step.name)));
  }

  async function go(name, focus = true) {
    const step = steps.find((each) => each.name === name && each.ready()) ?? steps[0];
    const area = h("section", { "aria-label": step.name, tabindex: -1 });
    investigation.state.step = step.name;
    mark();
    put(holder, area);
    if (focus) {
      area.focus({ preventScroll: true });
      scrollTo(0, 0);
      investigation.save();
    }
    await step.show(area, go);
  }

  put(root, bar, holder);
  return go(investigation.state.step, false);
}
