// Each stream's map, Doppler and scores, and the events.

import { $, $$, clock, counted, fill, make, write } from "./ui.js";

const SCORE_OCTAVES = 4; // across a bar, with the threshold in the middle
const LINGER_MS = 1200; // a gesture fits for a few frames only, too briefly to be read
const REPLAY_RATE = 1000; // no sensor is this fast
const cards = new Map();
const bytes = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
let palette;

export function show({ model, endpoint, events, problems }) {
  palette = bytes(model.palette);
  write($("#frames"), model.frames.startsWith("raw") ? model.frames : `frames of ${model.frames}`);
  write($("#no-stream h2"), problems.length ? "No usable frames are arriving" : "No sensor is sending yet");
  write($("#rate"), String(Number((model.rate ?? 30).toPrecision(3))));
  for (const span of $$(".endpoint")) write(span, endpoint);
  fill($("#events"), events, () => events.map(eventRow));
}

export function draw({ streams, others }, model) {
  for (const [name, card] of cards) {
    if (streams.some((stream) => stream.name === name)) continue;
    card.remove();
    cards.delete(name);
  }
  for (const stream of streams) drawStream(cards.get(stream.name) ?? addCard(stream.name), stream, model);
  streams.forEach(({ name }, place) => (cards.get(name).style.order = place - streams.length));
  $("#no-stream").hidden = streams.length > 0;
  write($("#others"), others && streams.length ? `The server also decides on ${counted(others, "stream")} not shown here.` : "");
}

function eventRow(event) {
  const what = event.silent ? "went silent" : event.rest ? "at rest" : (event.label ?? "unknown");
  return make(
    "li",
    { className: event.label ? "" : "faint" },
    make("strong", {}, what),
    make("span", { className: "faint" }, event.stream),
    make("time", { className: "faint" }, clock(event.time)),
  );
}

function addCard(name) {
  const card = $("#stream").content.firstElementChild.cloneNode(true);
  write($("h2", card), name);
  $("#others").before(card);
  cards.set(name, card);
  return card;
}

function drawStream(card, stream, model) {
  card.classList.toggle("silent", stream.silent);
  if (stream.silent) {
    showVerdict(card, "Silent", "bad");
    write($(".facts", card), "No frames are arriving.");
  }
  if (!stream.map) return;
  write($(".map figcaption", card), model.doppler ? "Range against speed" : "The latest frame");
  const map = $(".map canvas", card);
  paint(Object.assign(map, { width: stream.map.width, height: stream.map.height }), stream.map, 0);
  card.classList.toggle("chips", !model.doppler);
  write($(".legend", card), `A class is recognised when its bar ${model.window > 1 ? "stays past the mark for a moment" : "passes the mark"}.`);
  if (stream.doppler) scroll($(".doppler canvas", card), stream, model.strip);
  if (!(Date.now() < card.heldUntil) || stream.gesture) {
    drawScores($(".scores", card), stream.scores);
  }
  if (stream.silent) return;
  write($(".facts", card), facts(stream));
  const { label, rest, moving, state } = stream.decision;
  const isGesture = model.classes.some((each) => each.gesture && each.name === label);
  if (stream.gesture) {
    card.heldUntil = Date.now() + LINGER_MS;
    showVerdict(card, stream.gesture, "good");
  } else if (Date.now() < card.heldUntil) return;
  else if (label && !isGesture) showVerdict(card, label, "good");
  else if (rest || isGesture) showVerdict(card, moving ? "Moving" : "At rest");
  else showVerdict(card, state === "filling" ? "Starting" : "Unknown");
}

function showVerdict(card, text, tone = "") {
  write($(".verdict", card), text);
  $(".verdict", card).className = `pill verdict ${tone}`;
}

function facts({ rate, status }) {
  const pace = rate && rate < REPLAY_RATE ? `${Number(rate.toPrecision(2))} frames a second` : "Frames are arriving";
  return `${pace}, ${status?.lost ? `${status.lost} of ${status.lost + status.frames}` : "none"} lost.`;
}

function drawScores(list, scores) {
  fill(list, scores.map(([name]) => name), () =>
    scores.flatMap(([name]) => [make("span", {}, name), make("div", { className: "bar" }, make("i"))]),
  );
  list.querySelectorAll("i").forEach((bar, index) => {
    const score = scores[index][1];
    bar.style.width = `${100 * Math.min(Math.max(0.5 + Math.log2(score) / SCORE_OCTAVES, 0.01), 1)}%`;
    bar.className = score >= 1 ? "passed" : "";
  });
}

function scroll(canvas, { doppler, is_whole }, width) {
  const context = canvas.getContext("2d");
  if (is_whole) Object.assign(canvas, { width, height: doppler.height });
  context.globalCompositeOperation = "copy";
  context.drawImage(canvas, -doppler.width, 0);
  paint(canvas, doppler, canvas.width - doppler.width);
}

function paint(canvas, { width, height, values }, left) {
  const image = new ImageData(width, height);
  image.data.fill(255);
  bytes(values).forEach((shade, at) => image.data.set(palette.subarray(3 * shade, 3 * shade + 3), 4 * at));
  canvas.getContext("2d").putImageData(image, left, 0);
}
