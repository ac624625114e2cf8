// The intersection: set up a scene, then run it and question its log.

import { h, problem, put } from "../../static/dom.js";
import { showInquiry } from "./inquiry.js";
import { showScene, startingScene } from "./scene.js";

export const tabs = [["Scene", ""], ["Log and questions", "log"]];

let described;
let playAtOnce = false;

export async function show(root, investigation, view) {
  const style = h("link", { rel: "stylesheet", href: new URL("page.css", import.meta.url).href });
  const styled = new Promise((done) => style.addEventListener("load", done));
  const area = h("div", { class: "intersection" }, h("p", { class: "muted", role: "status" }, "Loading"));
  put(root, style, area);
  try {
    described ??= await investigation.call("describe");
  } catch (error) {
    return put(area, problem(error.message)); // such as how to install what is missing
  }
  await styled;
  investigation.state.scene ??= startingScene();
  const play = playAtOnce;
  playAtOnce = false;
  if (view === "log") return showInquiry(area, investigation, described, play);
  return showScene(area, investigation, described, () => {
    playAtOnce = !matchMedia("(prefers-reduced-motion)").matches;
    location.hash = investigation.page("log");
  });
}
