// Follows a long job: its progress, its bounds as they close, a way to cancel, and its result.

import { api } from "./api.js";
import { button, h, note, percent, problem, put, svg } from "./dom.js";

const POLL_MILLISECONDS = 200;

/** Show a job in `area` until it ends. Return its result, or null if it has none. */
export async function follow(area, id) {
  let job = await api(`jobs/${id}`);
  if (job.status === "running") {
    const stage = h("p", { role: "status" }, "Starting");
    const meter = h("progress", { "aria-label": "Progress" });
    const plot = h("div");
    const cancel = button("Cancel", () => {
      put(cancel, "Stopping");
      return api(`jobs/${id}/cancel`, "POST");
    });
    put(area, h("div", { class: "card working" }, h("div", { class: "row" }, stage, cancel), meter, plot));
    while (job.status === "running") {
      if (!area.isConnected) return null; // the job goes on, and is followed again on return
      if (job.progress) showProgress(job, stage, meter, plot);
      await new Promise((done) => setTimeout(done, POLL_MILLISECONDS));
      job = await api(`jobs/${id}`);
    }
  }
  put(area, job.status === "failed" && problem(job.error), job.status === "cancelled" && note("Cancelled."));
  return job.result;
}

/** Start an action and follow it, with `control` out of use meanwhile. */
export async function run(area, investigation, action, given, control) {
  if (control?.ariaDisabled) return null;
  if (control) control.ariaDisabled = "true"; // unlike `disabled`, this keeps the focus
  try {
    return await follow(area, await investigation.start(action, given));
  } catch (error) {
    put(area, problem(error.message));
    return null;
  } finally {
    if (control) control.ariaDisabled = null;
  }
}

/** Follow the latest job of an action again, if there is one. */
export const latest = async (area, { jobs }, action) => (jobs[action] ? follow(area, jobs[action]) : null);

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
