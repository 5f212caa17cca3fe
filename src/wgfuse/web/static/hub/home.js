// The hub's home page, which shows one exported page at a time in a frame.

import { element, make } from "../shared/dom.js";

/** @type {{demos: Record<string, string>}} */
const { demos } = JSON.parse(element("data").textContent);
const frame = /** @type {HTMLIFrameElement} */ (document.getElementById("demo"));
const buttons = Object.entries(demos).map(([value, text]) => {
  return make("button", { value, onclick: () => choose(value) }, text);
});

/** @param {string} path */
function choose(path) {
  for (const button of buttons) button.ariaPressed = `${button.value === path}`;
  element("alone").setAttribute("href", path);
  // To set `src` would add a step to the tab's history.
  frame.contentWindow?.location.replace(new URL(path, location.href));
}

// The frame grows with its page, so that there is only one thing to scroll.
frame.onload = () => {
  const body = frame.contentDocument?.body;
  if (!body) return;
  for (const each of body.querySelectorAll("details")) each.open = false;
  new ResizeObserver(() => (frame.style.height = `${body.offsetHeight + 2}px`)).observe(body);
};

document.title = "wgfuse: send the GPU the whole loop";
element("demos").append(...buttons);
choose(buttons[0].value);
