// The first step: place the cars, by pointer, by keys or by numbers, and choose the driver.

import { AMEND } from "../../static/api.js";
import { button, choice, field, h, put, svg } from "../../static/dom.js";
import { TITLES, carTabs, driverField, inLane, laneAt, newCar, onMap, redraw } from "./cars.js";
import { Road } from "./road.js";

const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const NUDGE = 0.01;
const SNAP = 5; // degrees
const HINTS = { x: "Grows to the east", y: "Grows to the south", angle: "0 is north, 90 east", arrived: "Step, or empty" };

export const startingScene = () => ({ driver: "standard", step: 0, cars: [inLane(0, 0.75)] });

const turned = (angle) => ((angle % 360) + 360) % 360;

export function showScene(area, investigation, described, run) {
  const { state } = investigation;
  const road = new Road(described.mostCars, state, () => investigation.save(AMEND));
  const [tabs, fields] = [h("div", { class: "row spread" }), h("div", { class: "fields compact" })];
  let selected = 0;

  /** The changes of one `gesture`, such as a drag, are undone as one. */
  function changed(gesture) {
    const { scene } = state;
    scene.step = Math.max(0, ...scene.cars.map((car) => car.arrived ?? 0)); // no arrival lies ahead
    state.position = 0;
    road.showCars(scene.cars, selected);
    investigation.save(gesture);
  }

  function select(index) {
    const { cars } = state.scene;
    selected = index;
    road.showCars(cars, selected);
    redraw(tabs, carTabs(cars, selected, select), cars.length < described.mostCars && button("Add a car", add, "quiet"));
    put(fields, Object.keys(TITLES).map((name) => carField(cars[selected], name, described, changed)),
      selected > 0 && button(`Delete car ${selected + 1}`, remove, "delete"));
  }

  function amend(values, gesture) {
    Object.assign(state.scene.cars[selected], values);
    for (const [name, value] of Object.entries(values)) fields.querySelector(`[name=${name}]`).value = value;
    changed(gesture);
  }

  /** A question names cars by their numbers, so it does not outlive a change in who is there. */
  function recast(index) {
    state.question = null;
    select(index);
    changed(null);
  }

  function add() {
    recast(state.scene.cars.push(newCar(state.scene.cars)) - 1);
    road.zoom(false);
    road.cars[selected].focus();
  }

  function remove() {
    state.scene.cars.splice(selected, 1);
    recast(selected - 1);
    road.cars[selected].focus();
  }

  function loadCrash() {
    state.scene.cars = structuredClone(described.crash.cars);
    recast(1);
    road.zoom(true);
  }

  function onkeydown(event) {
    const car = state.scene.cars[selected];
    const [east, south] = MOVES[event.key] ?? [];
    const stride = NUDGE * (event.shiftKey ? 10 : 1);
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in MOVES) amend({ x: onMap(car.x + east * stride), y: onMap(car.y + south * stride) });
    else if (event.key.toLowerCase() === "r") amend({ angle: turned(car.angle + (event.shiftKey ? -15 : 15)) });
    else if (event.key === "Enter" || event.key === " ") fields.querySelector("input").focus();
    else if ((event.key === "Delete" || event.key === "Backspace") && selected > 0) remove();
    else return;
    event.preventDefault();
  }

  function grab(event, index) {
    select(index);
    const car = state.scene.cars[index];
    const [from, start] = [road.pointAt(event), { ...car }];
    const move = ({ x, y }) => amend({ x: onMap(start.x + x - from.x), y: onMap(start.y + y - from.y) }, event);
    const rotate = ({ x, y }) => amend({ angle: turned(SNAP * Math.round((Math.atan2(x - car.x, car.y - y) * 180) / Math.PI / SNAP)) }, event);
    road.drag(event, event.target.closest(".handle") ? rotate : move);
  }

  road.cars.forEach((shape, index) => {
    shape.setAttribute("role", "button");
    shape.setAttribute("tabindex", 0);
    shape.setAttribute("aria-describedby", "road-help");
    shape.append(svg("g", { class: "handle" }, svg("circle", { class: "reach", cy: -52, r: 15 }), svg("circle", { cy: -52, r: 6 })));
    shape.addEventListener("keydown", onkeydown);
    shape.addEventListener("pointerdown", (event) => event.button === 0 && grab(event, index));
    shape.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false }); // or the page would scroll
  });
  // Not on the map itself: in SVG, listening for the focus makes an element a stop for Tab.
  road.element.addEventListener("focusin", ({ target }) => road.cars.includes(target) && select(road.cars.indexOf(target)));
  road.map.firstChild.addEventListener("click", (event) => {
    const point = road.pointAt(event);
    amend({ ...point, angle: laneAt(point) ?? state.scene.cars[selected].angle });
  });
  road.map.classList.add("editing");

  const onsubmit = (event) => {
    event.preventDefault();
    return run();
  };
  put(area, h("div", { class: "bench" },
    h("div", { class: "stage" }, road.element,
      h("p", { id: "road-help", class: "muted help" },
        "Drag a car, or click where it should be. Drag its dot to rotate it. By keyboard: arrows move it, R rotates it, and Delete removes it; Shift goes further, or the other way.")),
    h("form", { onsubmit },
      h("h2", null, "Set the scene"),
      h("p", { class: "muted" }, "Car 1 is the one that you will question; the others have the ideal driver. Or start from a crash, in which car 2 signals right and goes straight on. Undo brings your own scene back."),
      h("div", { class: "actions" }, button("Load the crash", loadCrash), h("button", { class: "primary" }, "Run")),
      h("div", { class: "fields" }, driverField(state.scene, () => investigation.save())),
      h("div", { class: "card" }, tabs, fields))));
  select(0);
}

/** A control for one value of a car. What is out of bounds stays in the control, which says so. */
function carField(car, name, { choices, limits }, after) {
  const set = (value) => {
    car[name] = value;
    after();
  };
  if (name in choices) return field(TITLES[name], choice(choices[name].map((each) => [each]), car[name], set));
  const [min, max] = limits[name];
  const isStep = name === "arrived";
  const oninput = ({ target }) => target.validity.valid && set(target.value === "" ? null : target.valueAsNumber);
  const input = h("input", { type: "number", name, min, max, step: isStep ? 1 : "any", required: !isStep, value: car[name], oninput });
  return field(TITLES[name], input, HINTS[name]);
}
