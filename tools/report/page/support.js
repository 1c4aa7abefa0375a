// What all views use. Text enters the page only through `append` and `textContent`.
"use strict";

const INK = "#1c2430";
const ALARM = "#c5221f";
const KIND_COLOURS = { compute: "#3b73c4", exchange: "#f0a63c", waiting: "#e6e9ee" };

const find = (selector) => document.querySelector(selector);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;
const percent = (part, all) => `${(all ? (100 * part) / all : 0).toFixed(1)}%`;
const hex = (address) => `0x${Math.round(address).toString(16)}`;
const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
const inTrip = (trip) => (trip === null ? "" : `, trip ${trip}`);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colour, style = {}) {
  const made = element("i", {});
  Object.assign(made.style, { background: colour }, style);
  return made;
}

function setLegend(section, entries) {
  const items = entries.map(([name, colour]) => element("span", {}, swatch(colour), name));
  section.querySelector(".legend").replaceChildren(...items);
}

/** The first index below `count` for which `isPast` holds, or `count`. */
function search(count, isPast) {
  let [low, high] = [0, count];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The one of `runs`, each of which starts with its first tile, that holds `tile`. */
const runOf = (runs, tile) => runs[search(runs.length, (run) => runs[run][0] > tile) - 1];

/** Shows `lines` beside the pointer. With none, hides the tip. */
function showTip(event, lines) {
  const tip = find("#tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", {}, line)));
  const beside = (at, size, room) => (at + 16 + size < room ? at + 16 : Math.max(0, at - 8 - size));
  tip.style.left = tip.style.top = 0;
  const { offsetWidth, offsetHeight } = tip;
  tip.style.left = `${beside(event.clientX, offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(event.clientY, offsetHeight, innerHeight)}px`;
}

/** Clears a canvas, and gives a context that counts in CSS pixels. */
function freshContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";
  return context;
}
