// What every view needs. Users' names only ever become text nodes.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const button = (text, onclick, className = "") =>
  make("button", { type: "button", onclick, className }, text);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clock = (time) => new Date(1000 * time).toLocaleTimeString();
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// A screen reader would repeat a text that is set again.
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Build an element's children anew when their facts change, and keep the keyboard's place.
export function fill(element, facts, build) {
  const key = JSON.stringify(facts);
  if (element.facts === key) return;
  const controls = () => [...element.querySelectorAll("button, input")];
  const place = controls().indexOf(document.activeElement);
  element.facts = key;
  element.replaceChildren(...[build()].flat().filter(Boolean));
  if (place >= 0) (controls()[place] ?? controls().at(-1))?.focus({ preventScroll: true });
}

export function tile(id, caption, checked, onchange) {
  return make(
    "label",
    { className: "tile" },
    make("img", { src: `api/pictures/${id}`, alt: "", loading: "lazy" }),
    make("input", { type: "checkbox", checked, onchange: (event) => onchange(event.target.checked) }),
    make("span", {}, caption),
  );
}

let fading;

export function toast(text, isBad = false) {
  Object.assign($("#toast"), { textContent: text, className: isBad ? "bad" : "" });
  clearTimeout(fading);
  fading = setTimeout(() => write($("#toast"), ""), isBad ? 12000 : 5000);
}

// Gives whether it worked, and tells the user why not.
export async function post(path, body = {}, done = "") {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
    toast(response.ok ? done : await response.text(), !response.ok);
    return response.ok;
  } catch {
    toast("The device did not answer.", true);
    return false;
  }
}
