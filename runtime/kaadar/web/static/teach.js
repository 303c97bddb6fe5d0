// A lesson in three steps: record, check the examples, and accept what was learnt.

import { $, button, counted, fill, make, percent, post, tile, write } from "./ui.js";

const ENOUGH = 10;
const form = $("#begin");
const cancel = (text) => button(text, () => post("api/cancel"));
const row = (...children) => make("div", { className: "row" }, children);
const faint = (text) => make("p", { className: "faint" }, text);

export function show({ model, lesson, account }) {
  const how = model.motion ? "perform it about ten times, with a pause after each" : "show it from several sides";
  write($("#how"), `Give it a name, and ${how}. The name of an existing class adds to that class.`);
  $("#kinds").hidden = !model.motion;
  const hadFocus = form.contains(document.activeElement);
  form.hidden = Boolean(lesson);
  const facts = lesson && [lesson.name, lesson.stream, lesson.recording, lesson.examples, account];
  fill($("#lesson"), facts, () => lesson && (lesson.recording ? recording : account ? verdict : examples)(lesson, account));
  if (lesson?.recording) showCount(lesson);
  if (lesson && hadFocus) $("#lesson button").focus();
}

export function offer(streams) {
  const names = streams.map((each) => each.name).sort();
  $("#sources").hidden = names.length < 2;
  const option = (value, text) => make("option", { value }, text);
  fill(form.stream, names, () => [option("", "Whichever sends first"), ...names.map((name) => option(name, name))]);
}

function recording({ name, gesture, stream }) {
  const hint = gesture
    ? "Perform it, hold still for a second, and repeat. Vary your pace and your place a little."
    : name
      ? "Keep showing it, and let its angle and its place change."
      : "Let the room be as it usually is. Half a minute is a good start.";
  return [
    make("h2", {}, `Recording ${name ?? "the empty room"}${stream ? ` from ${stream}` : ""}`),
    faint(hint),
    make("p", { id: "count", role: "status" }),
    gesture && make("progress", { max: ENOUGH, value: 0, ariaLabel: "Repetitions" }),
    row(button("Done", () => post("api/stop"), "primary"), cancel("Cancel")),
  ];
}

function showCount({ frames, count, gesture }) {
  write($("#count"), frames ? counted(count, gesture ? "repetition" : "example") : "Waiting for frames");
  if (gesture) $("#lesson progress").value = count;
}

function examples({ name, examples, count, frames, full, stream }) {
  const keep = (example) => (kept) => post("api/keep", { example, kept });
  const tiles = examples.map(([id, kept], at) => tile(id, `${at + 1}`, kept, keep(id)));
  return [
    make("h2", {}, name ? `Check the examples of ${name}` : "Check the empty room"),
    faint(
      examples.length
        ? `${count} of ${examples.length} will be learnt. Untick any that ${name ? "look unlike the others" : "show a class"}.`
        : frames
          ? "Nothing was found. Record for longer, and make a gesture larger or nearer."
          : "No frames came. Check that the sensor is sending.",
    ),
    stream && faint(`They come from ${stream}.${full ? " The recording was full, and ended by itself." : ""}`),
    row(count && button("Learn", () => post("api/learn"), "primary"), cancel("Start again")),
    make("div", { className: "tiles keeping" }, tiles),
  ];
}

function verdict({ name, examples }, { classes, alarms, confusions, harms }) {
  const taught = classes.find((each) => each.taught);
  const title = harms.length ? "This would harm the model" : name ? `${name} is ready` : "Ready to learn this as nothing";
  const accept = async () => {
    if (await post("api/accept", {}, `${name ?? "The new model"} is now in use.`)) location.hash = "live";
  };
  const line = (text, { before, after }) =>
    make("tr", {}, make("th", { scope: "row" }, text), [before, after].map((share) => make("td", {}, share === null ? "–" : percent(share))));
  const mixUps = confusions.filter(({ share }) => share >= 0.005);
  return [
    make("h2", {}, title),
    ...harms.map((harm) => make("p", { className: "notice" }, `Not accepted: ${harm}.`)),
    harms.length && faint(name ? "Make it more unlike the other classes, or use the name that it already has." : "The examples seem to show a class. Leave those out."),
    taught && make("p", {}, `Tried on examples that it had not learnt from, it was right ${percent(taught.after)} of the time.`),
    taught?.weak && make("p", { className: "notice" }, "That is poor. More examples, made more alike, would help."),
    taught && !mixUps.length && make("p", {}, "It was not confused with any other class."),
    ...mixUps.map((each) => make("p", {}, `${each.name} was taken for ${each.other} ${percent(each.share)} of the time.`)),
    make(
      "table",
      {},
      make("tr", {}, ["", "Now", "After"].map((text) => make("th", { scope: "col" }, text))),
      classes.map((each) => line(`${each.name} is right`, each)),
      alarms.map((each) => line(name ? "Moments of nothing that pass for a class" : "What you showed passes for a class", each)),
    ),
    row(
      !harms.length && button("Accept", accept, "primary"),
      button("Back to the examples", () => post("api/keep", { example: examples[0][0], kept: examples[0][1] })),
      cancel("Discard"),
    ),
  ];
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const stream = form.stream.value || null;
  if (await post("api/begin", { name: form.label.value, gesture: form.kind.value === "gesture", stream })) form.reset();
};
