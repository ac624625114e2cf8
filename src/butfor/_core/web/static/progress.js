// Follows a run while it works: its progress, its bounds as they close, and a way to cancel.

import { api } from "./api.js";
import { button, h, percent, put, svg } from "./dom.js";

const POLL_MILLISECONDS = 300;

/** Show a run in `area` until it ends, and return it; or null, if the page is left first. */
export async function follow(area, investigation, number) {
  let run = await investigation.run(number);
  if (run.status !== "running") return run;
  const stage = h("p", { role: "status" }, "Starting");
  const meter = h("progress", { "aria-label": "Progress" });
  const plot = h("div");
  const cancel = button("Cancel", () => {
    put(cancel, "Stopping");
    return api(`${investigation.path}/runs/${number}/cancel`, "POST");
  });
  put(area, h("div", { class: "card working" }, h("div", { class: "row" }, stage, cancel), meter, plot));
  while (run.status === "running") {
    if (!area.isConnected) return null; // the run goes on, and is followed again on return
    if (run.progress) showProgress(run, stage, meter, plot);
    await new Promise((done) => setTimeout(done, POLL_MILLISECONDS));
    run = await investigation.run(number);
  }
  put(area);
  return run;
}

function showProgress({ progress, history }, stage, meter, plot) {
  if (stage.textContent !== progress.stage) put(stage, progress.stage);
  if (progress.total) meter.value = progress.done / progress.total;
  else meter.removeAttribute("value");
  const bounds = history.filter((moment) => moment.stage === progress.stage);
  if (bounds.length) put(plot, closing(bounds));
}

function closing(history) {
  const [first, last] = [history[0], history.at(-1)];
  const top = Math.min(first.upper, 3 * last.upper) || 1;
  const point = (end) => (moment) =>
    `${(100 * (moment.time - first.time)) / (last.time - first.time || 1)},${100 - 100 * Math.min(1, moment[end] / top)}`;
  const band = [...history.map(point("upper")), ...history.map(point("lower")).reverse()].join(" ");
  const range = `${percent(last.lower, Math.floor)} to ${percent(last.upper, Math.ceil)}`;
  return [
    h("p", { class: "figure" }, range),
    h("p", { class: "muted" }, "of all possible people would be decided otherwise. This much is proved so far."),
    svg("svg", { class: "band", viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      svg("polygon", { points: band })),
  ];
}
