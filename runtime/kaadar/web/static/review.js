// Recent unknowns and events, to name as a class or to mark as nothing.

import { $, $$, clock, fill, post, tile, write } from "./ui.js";

const form = $("#naming");
const chosen = new Set();
let latest = [];

export function show({ review }) {
  latest = review;
  // Pictures must not move away under a finger that is choosing among them.
  if (!chosen.size) draw();
}

function draw() {
  for (const [place, isUnknown] of [["#unknowns", true], ["#announced", false]]) {
    const items = latest.filter((item) => (item.label === null) === isUnknown);
    fill($(place), items, () => items.map(({ id, label, time }) => tile(id, `${label ?? ""} ${clock(time)}`, false, choose(id))));
  }
  count();
}

function choose(id) {
  return (isChosen) => {
    chosen[isChosen ? "add" : "delete"](id);
    if (chosen.size) count();
    else draw();
  };
}

function count() {
  write($("#chosen"), chosen.size ? `${chosen.size} chosen. A class needs at least 3.` : "Choose pictures below that show the same thing.");
  for (const each of form.querySelectorAll("button")) each.disabled = !chosen.size;
}

async function submit(name) {
  if (!(await post("api/name", { examples: [...chosen], name }))) return;
  chosen.clear();
  form.reset();
  for (const box of $$("#review :checked")) box.checked = false;
  draw();
  location.hash = "teach";
}

form.onsubmit = (event) => {
  event.preventDefault();
  submit(form.label.value);
};
$("#nothing").onclick = () => submit(null);
