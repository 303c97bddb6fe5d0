// The link to the device, logging in, and the choice of view.

import * as live from "./live.js";
import * as review from "./review.js";
import * as teach from "./teach.js";
import * as tune from "./tune.js";
import { $, $$, button, fill, make, post, write } from "./ui.js";

const RETRY_MS = 1000;
const SILENCE_MS = 5000; // the device reports every second
let source, timer, state;

function connect() {
  source?.close();
  source = new EventSource("api/updates");
  source.addEventListener("state", (event) => show((state = JSON.parse(event.data))));
  source.addEventListener("live", (event) => {
    const update = JSON.parse(event.data);
    expect(lose, SILENCE_MS);
    showLink(true);
    live.draw(update, state.model);
    teach.offer(update.streams);
  });
  source.onerror = lose;
  expect(lose, SILENCE_MS);
}

function expect(next, delay) {
  clearTimeout(timer);
  timer = setTimeout(next, delay);
}

async function lose() {
  source.close();
  showLink(false);
  expect(connect, RETRY_MS);
  const response = await fetch("api/state").catch(() => null);
  if (response?.status !== 401) return;
  clearTimeout(timer);
  showLogin(true);
  write($("#link"), "Locked");
  $("#login input").focus();
}

function showLink(isUp) {
  write($("#link"), isUp ? (state.busy ? `${state.busy}…` : "Connected") : "Reconnecting…");
  $("#link").className = `pill ${isUp ? "good" : "bad"}`;
  document.body.classList.toggle("offline", !isUp);
}

function showLogin(isNeeded) {
  $("#login").hidden = !isNeeded;
  for (const part of $$("[data-needs-model]")) part.hidden = isNeeded;
}

function show({ model, problems, busy, demo, lesson }) {
  const names = model.classes.map((each) => each.name);
  showLogin(false);
  document.body.classList.toggle("busy", Boolean(busy));
  document.body.classList.toggle("checking", lesson?.recording === false);
  for (const controls of $$("[data-changes]")) controls.disabled = Boolean(model.obstacle);
  write($("#obstacle"), model.obstacle ? `${model.obstacle}.` : "");
  fill($("#problems"), problems, () =>
    problems.map((text) => make("p", { className: "notice" }, `${text[0].toUpperCase()}${text.slice(1)}.`)),
  );
  fill($("#classes"), names, () => names.map((value) => make("option", { value })));
  fill($("#demo"), [demo, names], () => demo && hand(demo, names));
  for (const view of [live, teach, review, tune]) view.show(state);
}

function hand(gestures, known) {
  const tenTimes = make("input", { type: "checkbox" });
  const perform = (name) => () => post("api/perform", { name, times: tenTimes.checked ? 10 : 1 });
  return [
    make("strong", {}, "Simulated hand"),
    ...gestures.map((name) => button(known.includes(name) ? name : `${name} (untrained)`, perform(name))),
    make("label", { className: "check" }, tenTimes, "ten times"),
  ];
}

function showView() {
  const view = $$("nav a").find((link) => link.hash === location.hash)?.hash.slice(1) ?? "live";
  document.body.dataset.view = view;
  for (const link of $$("nav a")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  for (const part of $$("[data-views]")) part.hidden = !part.dataset.views.includes(view);
  scrollTo(0, 0);
}

$("#login").onsubmit = async (event) => {
  event.preventDefault();
  if (await post("login", { password: event.target.password.value })) connect();
  event.target.reset();
};
addEventListener("hashchange", showView);
showView();
connect();
