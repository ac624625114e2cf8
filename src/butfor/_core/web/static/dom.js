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
export const link = (text, href, kind = "button", label = null) => h("a", { class: kind, href, "aria-label": label }, text);
export const download = (text, href, kind = "button", label = null) => h("a", { class: kind, href, download: true, "aria-label": label }, text);
export const muted = (...text) => h("p", { class: "muted" }, text);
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
  return h("div", { class: "scroll", tabindex: attributes.class ? null : 0 }, h("table", attributes, h("thead", null, head), h("tbody", null, rows)));
}

export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
export const when = (seconds) => (seconds ? new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }) : "earlier");

export const tick = (text, checked, onchange, label = null) => h("label", { class: "tick" },
  h("input", { type: "checkbox", checked, "aria-label": label, onchange: ({ target }) => onchange(target.checked) }), text);

/** A checkbox for each [value, text] pair. `onchoose` gets the values that are ticked, in order. */
export function ticks(options, chosen, onchoose, label = null) {
  const ticked = new Set(chosen);
  return h("div", { class: "ticks", role: label && "group", "aria-label": label }, options.map(([value, text]) =>
    tick(text ?? value, ticked.has(value), (on) => {
      ticked[on ? "add" : "delete"](value);
      onchoose(options.map(([own]) => own).filter((own) => ticked.has(own)));
    })));
}

/** Do some work with `control` out of use, unless it is at work already. */
export async function busy(control, work) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true"; // unlike `disabled`, this keeps the focus
  try {
    await work();
  } finally {
    control.ariaDisabled = null;
  }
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
