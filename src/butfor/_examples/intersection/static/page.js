// The intersection: set up a scene, then run it and question its log.

import { h, problem, put } from "../../static/dom.js";
import { showSteps } from "../../static/steps.js";
import { showInquiry } from "./inquiry.js";
import { showScene, startingScene } from "./scene.js";

export async function show(root, investigation) {
  const style = h("link", { rel: "stylesheet", href: new URL("page.css", import.meta.url).href });
  const body = h("div", { class: "intersection" }, h("p", { class: "muted", role: "status" }, "Loading"));
  put(root, style, body);
  let described;
  try {
    described = await investigation.call("describe");
  } catch (error) {
    return put(body, problem(error.message)); // such as how to install what is missing
  }
  investigation.state.scene ??= startingScene();
  let playAtOnce = false;
  return showSteps(body, investigation, [
    {
      name: "Scene",
      ready: () => true,
      show: (area, go) => showScene(area, investigation, described, () => {
        playAtOnce = !matchMedia("(prefers-reduced-motion)").matches;
        return go("Log and questions");
      }),
    },
    {
      name: "Log and questions",
      ready: () => true,
      show: (area) => {
        const play = playAtOnce;
        playAtOnce = false;
        return showInquiry(area, investigation, described, play);
      },
    },
  ]);
}
