// The second step: play the log, ask about one of its moments, and watch an answer's scenario.

import { AMEND } from "../../static/api.js";
import { busy, button, choice, debounced, field, h, hidden, note, problem, put, same } from "../../static/dom.js";
import { transcriptOf } from "./answers.js";
import { driverField } from "./cars.js";
import { Player } from "./player.js";
import { QueryForm } from "./query.js";
import { Road } from "./road.js";

const ENDINGS = {
  finished: "Car 1 is through",
  crashed: "Car 1 crashes",
  "others crashed": "Two other cars crash",
  "left the road": "Car 1 is off the road",
  "timed out": "Time is up",
};

const momentOf = ({ moments }, position) => moments[Math.min(position, moments.length - 1)];
const hasEnded = ({ moments }, position) => position >= moments.length - 1;

export async function showInquiry(area, investigation, described, playAtOnce) {
  const { state } = investigation;
  const road = new Road(described.mostCars, state, () => investigation.save(AMEND));
  const [banner, happening, seen, status] = Array.from({ length: 4 }, () => h("div"));
  const readBack = h("div", { class: "read-back", role: "status" });
  let log; // of the scene
  let replay = null; // while an answer is on the road: the logs from its moment and from its scenario
  let rerunning = Promise.resolve(); // runs go in order, so the last choice of driver wins
  let preset = null; // the suggested question that was picked, as it then stood
  let wordings = 0; // so that a late reply does not replace a newer one

  put(area, h("p", { class: "muted", role: "status" }, "Running. The first time, this compiles the simulator."));
  try {
    log = await investigation.call("run", state.scene);
  } catch (error) {
    return put(area, problem(error.message));
  }
  if (!area.isConnected) return null;
  const isThisScene = (cars) => cars.length === state.scene.cars.length
    && cars.every((car, index) => Object.keys(car).every((name) => car[name] === state.scene.cars[index][name]));

  function draw(position) {
    const [logged, supposed] = replay ? [replay.logged, replay.supposed] : [log, null];
    const { cars } = momentOf(logged, position).scene;
    const shown = supposed ?? logged;
    form.at(momentOf(log, inLog(position)).scene);
    const ghosts = replay ? momentOf(supposed, position).scene.cars : form.cars;
    road.showCars(cars, replay ? null : form.chosen);
    road.showGhosts(ghosts.map((car, index) => (same(car, cars[index]) ? null : car)));
    road.showRanges(replay ? [] : form.ranges());
    const crashed = [shown, logged].find((each) => each.ending.endsWith("crashed") && hasEnded(each, position));
    road.showImpact(crashed && momentOf(crashed, position).scene.cars);
    road.map.classList.toggle("outlived", position >= logged.moments.length);
    put(happening, line("logged", !replay || replay.isOfLog ? "As logged" : "As logged for that answer", logged, position), supposed && line("supposed", "In the scenario", supposed, position));
    put(seen, observations(described.observations, momentOf(shown, position).seen, Boolean(replay)));
  }

  /** The place in the log of the step that the slider shows, whether or not ghosts are on the road. */
  function inLog(position) {
    const ahead = replay ? replay.logged.moments[0].scene.step - log.moments[0].scene.step : 0;
    return Math.max(0, Math.min(log.moments.length - 1, position + ahead));
  }

  const player = new Player(draw, (position) => {
    if (!area.isConnected) return;
    state.position = inLog(position);
    const asked = log.moments[state.position].scene.step;
    const isOutside = replay && asked !== replay.logged.moments[0].scene.step + position;
    put(status, isOutside && note(`The log has no such step, so a question is about its nearest, step ${asked}.`));
    if (preset !== fingerprint()) offered.selectedIndex = 0; // it is another question now
    investigation.save(AMEND);
    readBack.ariaBusy = "true";
    wordings++;
    reword();
  });

  function showLog() {
    replay = null;
    put(banner);
    form.traffic = log.moments.flatMap(({ scene }) => scene.cars);
    player.load(log.moments.length, log.moments[0].scene.step, state.position ?? 0);
  }

  function rerun() {
    investigation.save(null);
    const again = async () => {
      log = await investigation.call("run", state.scene);
      showLog();
    };
    rerunning = rerunning.then(again, again);
  }

  async function showAnswer({ moment, scenario, cars }, play) {
    const logged = await investigation.call("run", moment);
    replay = { logged, supposed: await investigation.call("run", scenario), isOfLog: isThisScene(cars) && moment.driver === state.scene.driver };
    const back = () => {
      showLog();
      player.element.querySelector("button").focus();
    };
    put(banner, h("div", { class: "row banner" }, `The scenario as ghosts, with the ${scenario.driver} driver${isThisScene(cars) ? "" : ", in another scene"}`, button("Back to the log", back, "quiet")));
    player.load(Math.max(logged.moments.length, replay.supposed.moments.length), moment.step, 0);
    if (play) player.play();
  }

  const reword = debounced(async () => {
    const own = wordings;
    const worded = await (async () => investigation.call("read_back", form.query()))()
      .then((text) => h("p", null, text), (error) => h("p", { class: "muted" }, error.message));
    if (own === wordings) put(readBack, worded).ariaBusy = "false";
  }, 200);

  const drawing = rangeButton(road, showLog, (from, to) => form.setRange(from, to));
  const form = new QueryForm(state, described, (gesture) => (investigation.save(gesture), showLog()), drawing);

  const transcript = transcriptOf(investigation, isThisScene, async (result, play) => {
    await showAnswer(result, play);
    road.element.scrollIntoView({ block: "nearest" });
  });

  async function ask() {
    player.pause();
    put(status);
    let number;
    try {
      await rerunning;
      const query = form.query();
      await investigation.call("read_back", query); // which refuses a bad question before it is a run
      number = await investigation.start("ask", { scene: state.scene, query });
    } catch (error) {
      return put(status, problem(error.message));
    }
    const result = (await transcript.follow(number))?.result;
    return result?.changed.length ? showAnswer(result, false) : showLog();
  }

  function fingerprint() {
    try {
      return JSON.stringify({ ...form.query(), moment: state.position });
    } catch {
      return "";
    }
  }

  const suggested = Object.entries(described.questions).map(([name, query]) => [query, name]);
  const offered = choice([[null, "Choose one, or write your own"], ...suggested], null, (query) => {
    const { selectedIndex } = offered;
    player.pause();
    state.position = 0;
    form.fill(query ?? undefined);
    [preset, offered.selectedIndex] = [fingerprint(), selectedIndex];
  });
  const asking = h("button", { class: "primary" }, "Ask");
  put(area, h("div", { class: "bench" },
    h("div", { class: "stage" }, road.element, player.element, banner, happening, seen),
    h("div", null,
      h("form", { onsubmit: (event) => (event.preventDefault(), busy(asking, ask)), onfocusin: () => replay || player.pause() },
        h("h2", null, "Ask about this step"),
        h("div", { class: "fields" }, driverField(state.scene, rerun), isThisScene(described.crash.cars) && field("Questions about this crash", offered)),
        form.element, readBack, h("div", { class: "actions" }, asking)),
      status, transcript.element)));
  if (playAtOnce) state.position = 0;
  showLog();
  if (playAtOnce) player.play();
  return transcript.resume();
}

function line(kind, title, log, position) {
  const { action, scene } = momentOf(log, position);
  const ended = hasEnded(log, position);
  const text = ended ? `${ENDINGS[log.ending]} at step ${scene.step}.` : `Car 1 decides to ${action}.`;
  return h("p", { class: `happening ${kind}` }, `${title}: `, h("strong", { class: ended && log.ending !== "finished" && "harm" }, text));
}

function observations(names, seen, isSupposed) {
  const title = `What car 1 sees${isSupposed ? " in the scenario" : ""}`;
  return [h("small", null, title), h("ul", { class: "seen", "aria-label": title },
    names.map((name) => h("li", { class: seen.includes(name) && "so" }, name, hidden(seen.includes(name) ? ": yes" : ": no"))))];
}

/** A button after which one drag on the road gives a rectangle. */
function rangeButton(road, onstart, ondraw) {
  const arm = (armed) => {
    control.ariaPressed = String(armed);
    road.map.classList.toggle("drawing", armed);
    put(control, armed ? "Now drag on the road" : "Draw a range on the road");
  };
  const control = button("", () => {
    arm(control.ariaPressed !== "true");
    onstart();
    road.element.scrollIntoView({ block: "nearest" });
  });
  road.map.addEventListener("pointerdown", (event) => {
    if (control.ariaPressed !== "true") return;
    const from = road.pointAt(event);
    road.drag(event, (to) => ondraw(from, to), () => arm(false));
  });
  arm(false);
  return control;
}
