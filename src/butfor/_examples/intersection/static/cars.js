// What both steps know about cars: the lanes, and the controls that choose a car or a driver.

import { button, choice, field, h, hidden, put } from "../../static/dom.js";

export const TILE = 0.585;
export const SIDE = 5 * TILE;
export const CENTER = SIDE / 2;
const LANE = 0.125;
export const TITLES = {
  x: "x", y: "y", angle: "Angle", speed: "Speed", acceleration: "Acceleration", arrived: "Arrival", turn: "Turn", signal: "Signal",
};

const DRIVERS = [
  ["standard", "Standard", "Learned to move when that is safe, and to stop when it is not."],
  ["defensive", "Defensive", "Learned to move only when it has right of way."],
  ["reckless", "Reckless", "Learned to keep moving. A crash cost it nothing."],
  ["pathological", "Pathological", "Learned to wait for a car to hit. A crash was its best reward."],
  ["ideal", "Ideal", "Written by hand: stops when tailgating or unsafe, until its patience ends."],
];
const CAR_LENGTH = 0.18;
const ROOM = 0.4; // around a new car

export const rounded = (value) => Number(value.toFixed(3));
export const onMap = (value) => rounded(Math.min(SIDE, Math.max(0, value)));

/** A car in the lane that has a heading of `angle`, at `distance` before the center. */
export function inLane(angle, distance) {
  const [east, south] = [Math.sin((angle * Math.PI) / 180), -Math.cos((angle * Math.PI) / 180)];
  const [x, y] = [CENTER - distance * east - LANE * south, CENTER - distance * south + LANE * east].map(rounded);
  return { x, y, angle, speed: 0.3, acceleration: 0.9, turn: "straight", signal: "none", arrived: null };
}

/** A car on the first approach that is clear of `cars` and, if any is, of the `traffic` at other steps. */
export function newCar(cars, traffic = []) {
  const places = [0.75, 1.3].flatMap((distance) => [0, 90, 180, 270].map((angle) => inLane(angle, distance)));
  const room = (place, others) => Math.min(ROOM, ...others.filter(Boolean).map((car) => Math.hypot(car.x - place.x, car.y - place.y)));
  const isClear = (place) => room(place, traffic) > CAR_LENGTH;
  return places.sort((a, b) => room(b, cars) - room(a, cars) || isClear(b) - isClear(a))[0];
}

/** The heading of the lane at a point, or null in the junction and off the road. */
export function laneAt({ x, y }) {
  const [northSouth, eastWest] = [x, y].map((value) => Math.abs(value - CENTER) < TILE / 2);
  if (northSouth === eastWest) return null;
  return northSouth ? (x > CENTER ? 0 : 180) : y > CENTER ? 90 : 270;
}

export function driverField(scene, after) {
  const hint = h("span");
  const explain = () => put(hint, DRIVERS.find(([driver]) => driver === scene.driver)[2]);
  explain();
  return field("Driver of car 1", choice(DRIVERS, scene.driver, (driver) => {
    scene.driver = driver;
    explain();
    after();
  }), hint);
}

/** A button for each car that is on the map. Those that `isMarked` holds for have a dot. */
export function carTabs(cars, chosen, onchoose, isMarked = () => false) {
  return h("div", { class: "car-tabs", role: "group", "aria-label": "Cars" }, cars.map((car, index) => {
    if (!car) return null;
    const mark = isMarked(index) && h("span", { class: "dot" }, hidden(", changed"));
    return Object.assign(button([`Car ${index + 1}`, mark], () => onchoose(index)), { ariaPressed: String(index === chosen) });
  }));
}

/** Redraw part of a form, and give the focus back to the control that stands where it was. */
export function redraw(area, ...children) {
  const controls = () => [...area.querySelectorAll("button, input, select")];
  const focused = controls().indexOf(document.activeElement);
  put(area, children);
  if (focused >= 0) (controls()[focused] ?? controls().at(-1))?.focus({ preventScroll: true });
}
