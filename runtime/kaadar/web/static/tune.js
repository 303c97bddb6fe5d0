// Sensitivities, removing classes, the empty room, and undoing.

import { $, button, fill, make, post, write } from "./ui.js";

const OCTAVES = 2; // of a slider, either way
const SETTLE_MS = 600; // arrow keys give a change for each step, and each is a new model
const factor = (octaves) => Number((2 ** octaves).toPrecision(2));

export function show({ model }) {
  fill($("#sliders"), model.classes, () => model.classes.map((each) => slider(each, model.classes.length > 1)));
  const saving = model.obstacle ? "" : "Each change is saved at once, and the earlier model is kept.";
  write($("#about"), `${model.file}, version ${model.id}. ${saving}`);
  write($("#undo"), model.undo ? `Undo ${model.undo}` : "Undo");
  $("#undo").disabled = !model.undo;
}

function slider({ name, gesture, sensitivity }, canRemove) {
  const shown = make("output", {}, `${sensitivity}×`);
  const range = make("input", { type: "range", min: -OCTAVES, max: OCTAVES, step: 0.125, ariaLabel: `Sensitivity of ${name}` });
  const set = (octaves) => write(shown, (range.ariaValueText = `${factor((range.value = octaves))}×`));
  let timer;
  set(Math.log2(sensitivity));
  range.oninput = () => {
    clearTimeout(timer);
    set(range.value);
  };
  range.onchange = () => {
    timer = setTimeout(async () => {
      const wanted = { name, sensitivity: factor(range.value) };
      if (!(await post("api/tune", wanted, `${name} is now at ${wanted.sensitivity}×.`))) set(Math.log2(sensitivity));
    }, SETTLE_MS);
  };
  const remove = button("Remove", () => post("api/remove", { name }, `${name} was removed. Undo brings it back.`), "quiet");
  return make(
    "div",
    { className: "slider" },
    make("span", {}, make("strong", {}, name), gesture && make("small", { className: "faint" }, " gesture")),
    range,
    shown,
    Object.assign(remove, { disabled: !canRemove, ariaLabel: `Remove ${name}` }),
  );
}

$("#undo").onclick = () => post("api/undo", {}, "The earlier model is in use again.");
$("#empty-room").onclick = async () => {
  const stream = $("#begin").stream.value || null;
  if (await post("api/begin", { name: null, stream })) location.hash = "teach";
};
