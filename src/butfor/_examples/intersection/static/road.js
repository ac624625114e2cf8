// Draws the map, with cars, ghost cars and ranges of positions on it.

import { h, put, svg } from "../../static/dom.js";
import { CENTER, SIDE, TILE, onMap } from "./cars.js";

const SCALE = 200; // of the drawing, in which a car is 20 by 36
const LEAST_RANGE = 4; // the width at which a range along one axis is drawn
const ARROWS = { straight: "M0-23v-15m-4 4l4-4 4 4", left: "M0-23v-10h-10m4-4l-4 4 4 4", right: "M0-23v-10h10m-4-4l4 4-4 4" };

export class Road {
  #ranges = svg("g");
  #impact = svg("g");
  #ghosts;

  /** `state.zoomed` is kept up to date, and `onzoom` is told. */
  constructor(mostCars, state, onzoom) {
    const shapes = (kind) => Array.from({ length: mostCars }, (_, index) => carShape(kind, index));
    this.cars = shapes("car");
    this.#ghosts = shapes("ghost");
    this.map = svg("svg", { class: "map", role: "group", "aria-label": "The road. North is up." },
      ground(), this.#ranges, this.#impact, this.cars, this.#ghosts);
    const fit = () => {
      const margin = state.zoomed ? 0.9 * TILE * SCALE : 0;
      const side = SIDE * SCALE - 2 * margin;
      this.map.setAttribute("viewBox", `${margin} ${margin} ${side} ${side}`);
      zoom.checked = Boolean(state.zoomed);
    };
    const zoom = h("input", { type: "checkbox", onchange: () => this.zoom(zoom.checked) });
    this.zoom = (zoomed) => {
      state.zoomed = zoomed;
      fit();
      onzoom();
    };
    this.element = h("div", { class: "road" }, this.map, h("label", { class: "tick zoom" }, zoom, "Zoom in"));
    fit();
    this.showGhosts([]);
  }

  showCars(cars, selected) {
    this.cars.forEach((shape, index) => {
      place(shape, cars[index], `Car ${index + 1}`);
      shape.classList.toggle("selected", index === selected);
    });
  }

  showGhosts(cars) {
    this.#ghosts.forEach((shape, index) => place(shape, cars[index], `Ghost of car ${index + 1}`));
  }

  /** Each range has `x` and `y`, as pairs of ends. */
  showRanges(ranges) {
    put(this.#ranges, ranges.map(({ x, y }) => {
      const [[left, width], [top, height]] = [x, y].map(([low, high]) =>
        [SCALE * Math.min(low, high) - LEAST_RANGE / 2, SCALE * Math.abs(high - low) + LEAST_RANGE]);
      return svg("rect", { class: "range", x: left, y: top, width, height, rx: 2 });
    }));
  }

  /** Mark a crash between the two nearest of some cars, or none. */
  showImpact(cars = []) {
    const pairs = cars.filter(Boolean).flatMap((one, index, all) => all.slice(0, index).map((other) => [one, other]));
    const gap = ([one, other]) => Math.hypot(one.x - other.x, one.y - other.y);
    const [one, other] = pairs.sort((a, b) => gap(a) - gap(b))[0] ?? [];
    put(this.#impact, one && svg("circle", { class: "impact", cx: (SCALE * (one.x + other.x)) / 2, cy: (SCALE * (one.y + other.y)) / 2, r: 38 }));
  }

  pointAt({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.map.getScreenCTM().inverse());
    return { x: onMap(x / SCALE), y: onMap(y / SCALE) };
  }

  /** Follow the pointer from a pointerdown until it is let go. */
  drag(event, onmove, onend = () => {}) {
    const listening = new AbortController();
    const { signal } = listening;
    this.map.setPointerCapture(event.pointerId);
    this.map.addEventListener("pointermove", (moved) => onmove(this.pointAt(moved)), { signal });
    for (const end of ["pointerup", "pointercancel"]) {
      this.map.addEventListener(end, () => {
        listening.abort();
        onend();
      }, { signal });
    }
  }
}

function ground() {
  const [side, near, far, middle] = [SIDE, 2 * TILE, 3 * TILE, CENTER].map((value) => value * SCALE);
  const lines = [1, 2, 3, 4].map((tile) => `M${tile * TILE * SCALE} 0V${side}M0 ${tile * TILE * SCALE}H${side}`);
  const arm = (angle) => svg("g", { transform: `rotate(${angle} ${middle} ${middle})` },
    svg("path", { class: "curb", d: `M${near + 4} ${side}V${far - 4}H0` }),
    svg("path", { class: "divider", d: `M${middle} ${far}V${side}` }),
    svg("path", { class: "stop-line", d: `M${middle + 3} ${far}H${far - 7}` }));
  return svg("g", { "aria-hidden": "true" },
    svg("rect", { class: "grass", width: side, height: side }),
    svg("path", { class: "tiles", d: lines.join("") }),
    svg("path", { class: "asphalt", d: `M${near} 0H${far}V${side}H${near}ZM0 ${near}H${side}V${far}H0Z` }),
    [0, 90, 180, 270].map(arm));
}

function carShape(kind, index) {
  const margin = kind === "ghost" ? 2.5 : 0; // so that a ghost shows around a car in the same place
  return svg("g", { class: `${kind}${index ? "" : " first"}`, role: "img" },
    svg("rect", { class: "halo", x: -17, y: -24, width: 34, height: 48, rx: 10 }),
    svg("path", { class: "arrow" }),
    svg("rect", { class: "body", x: -10 - margin, y: -18 - margin, width: 20 + 2 * margin, height: 36 + 2 * margin, rx: 5 + margin }),
    svg("path", { class: "glass", d: "M-7.5-9q7.5-4 15 0l-1.5 5h-12z" }),
    svg("path", { class: "blinker", d: `M${12 + margin}-19l9 6-9 6z` }),
    svg("text", { "aria-hidden": "true" }, index + 1));
}

function place(shape, car, name) {
  shape.style.display = car ? "" : "none";
  if (!car) return;
  shape.setAttribute("transform", `translate(${car.x * SCALE} ${car.y * SCALE}) rotate(${car.angle})`);
  shape.setAttribute("aria-label", `${name} at x ${car.x.toFixed(2)}, y ${car.y.toFixed(2)}, angle ${Math.round(car.angle)}, signal ${car.signal}`);
  shape.querySelector(".arrow").setAttribute("d", ARROWS[car.turn]);
  shape.querySelector(".blinker").setAttribute("transform", `scale(${{ left: -1, none: 0, right: 1 }[car.signal]} 1)`);
  shape.querySelector("text").setAttribute("transform", `translate(0 6) rotate(${-car.angle})`);
}
