// Plays, pauses and scrubs a log.

import { button, h, hidden, put } from "../../static/dom.js";

const STEPS_A_SECOND = 30;
const LEAST_SECONDS = 2; // a short log plays in slow motion

export class Player {
  #slider = h("input", { type: "range", min: 0, "aria-label": "Step of the log", oninput: () => this.seek(this.position) });
  #toggle = button("Play", () => (this.#frame ? this.pause() : this.play()), "toggle");
  #label = h("span", { class: "step" });
  #frame = null;
  #firstStep = 0;
  #onmove;
  #onrest;

  /** `onmove` is told each position that is shown, and `onrest` each at which it stays. */
  constructor(onmove, onrest) {
    [this.#onmove, this.#onrest] = [onmove, onrest];
    const nudge = (sign, name, by) => button([h("span", { "aria-hidden": "true" }, sign), hidden(name)], () => this.seek(this.position + by), "nudge");
    this.element = h("div", { class: "row player" }, this.#toggle, nudge("‹", "One step back", -1), this.#slider, nudge("›", "One step on", 1), this.#label);
  }

  get position() {
    return this.#slider.valueAsNumber;
  }

  load(length, firstStep, position) {
    this.#slider.max = length - 1;
    this.#firstStep = firstStep;
    this.seek(position);
  }

  seek(position) {
    this.#halt();
    this.#show(position);
    this.#onrest(this.position);
  }

  pause() {
    if (this.#frame) this.seek(this.position);
  }

  play() {
    this.#halt();
    const last = Number(this.#slider.max);
    const [from, started] = [this.position < last ? this.position : 0, performance.now()];
    const rate = Math.min(STEPS_A_SECOND, (last + 1) / LEAST_SECONDS);
    const tick = () => {
      if (!this.element.isConnected) return;
      const position = from + Math.floor((rate * (performance.now() - started)) / 1000);
      if (position >= last) return this.seek(last);
      this.#show(position);
      this.#frame = requestAnimationFrame(tick);
    };
    put(this.#toggle, "Pause");
    tick();
  }

  #halt() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    put(this.#toggle, "Play");
  }

  #show(position) {
    this.#slider.value = position;
    this.#slider.ariaValueText = this.#label.textContent = `Step ${this.#firstStep + this.position}`;
    this.#onmove(this.position);
  }
}
