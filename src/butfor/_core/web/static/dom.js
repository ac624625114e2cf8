// Builds elements. Text only ever goes in as text, so nothing in a user's files becomes markup.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked", "selected"]);

function fill(element, attributes, children) {
  put(element, children);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (PROPERTIES.has(name)) element[name] = value ?? "";
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

/** Replace an element's children; null, false and "" stand for none. */
export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const button = (text, onclick, kind = null, label = null) =>
  h("button", { type: "button", class: kind, "aria-label": label, onclick }, text);
export const problem = (text) => h("p", { class: "problem", role: "alert" }, text);
export const note = (text) => h("p", { class: "note" }, text);
export const hidden = (text) => h("span", { class: "unseen" }, text);

/** A control with its label above, and a hint below. */
export const field = (label, control, hint) =>
  h("label", { class: "field" }, h("span", null, label), control, hint && h("small", null, hint));

/** A select of [value, text] pairs, which hands back the values themselves, of any type. */
export function choice(options, chosen, onchoose, attributes = {}) {
  const onchange = (event) => onchoose(options[event.target.selectedIndex][0]);
  return h("select", { ...attributes, onchange },
    options.map(([value, text]) => h("option", { selected: value === chosen }, text ?? shown(value))));
}

/** An input that keeps `holder[key]` up to date; an empty one is null. */
export function bound(holder, key, attributes = {}, after = () => {}) {
  const oninput = ({ target }) => {
    holder[key] = target.value === "" ? null : target.type === "number" ? target.valueAsNumber : target.value;
    after();
  };
  const step = attributes.type === "number" ? "any" : null;
  return h("input", { step, value: holder[key], oninput, ...attributes });
}

export function table(headings, rows, attributes = {}) {
  const head = h("tr", null, headings.map((text) => h("th", { scope: "col" }, text)));
  return h("div", { class: "scroll" }, h("table", attributes, h("thead", null, head), h("tbody", null, rows)));
}

export const shown = (value) => (value == null ? "missing" : String(value));

/** A share with three significant digits; a bound is rounded outward by Math.floor or Math.ceil. */
export function percent(share, round = Math.round) {
  if (!share) return "0%";
  const unit = 10 ** (Math.floor(Math.log10(100 * share)) - 2);
  return `${Number((round((100 * share) / unit) * unit).toPrecision(3))}%`;
}

/** Call `action` once things have been quiet for a moment. */
export function debounced(action, milliseconds = 300) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
