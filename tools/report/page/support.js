// What all views use. Text enters the page only through `append` and `textContent`.
"use strict";

const INK = "#1c2430";
const ALARM = "#c5221f";
const KIND_COLOURS = { compute: "#3b73c4", exchange: "#f0a63c", waiting: "#e6e9ee" };

const find = (selector) => document.querySelector(selector);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const sumOf = (items, amount) => items.reduce((sum, item) => sum + amount(item), 0);
const shareOf = (part, all) => (all ? (100 * part) / all : 0);
const percent = (part, all) => `${shareOf(part, all).toFixed(1)}%`;
const hex = (address) => `0x${Math.round(address).toString(16)}`;
const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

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

/** Each entry is a name, a colour and perhaps what a click does. */
function setLegend(section, entries) {
  const item = ([name, colour, onclick]) => element(onclick ? "button" : "span", { onclick }, swatch(colour), name);
  section.querySelector(".legend").replaceChildren(...entries.map(item));
}

/** Makes the `items` of a group one stop for Tab, with two keys to move among them. */
function makeOneStop(group, items, back, on) {
  const all = () => [...group.querySelectorAll(items)];
  const stopAt = (own) => all().forEach((item) => (item.tabIndex = item === own ? 0 : -1));
  stopAt(all()[0]);
  group.addEventListener("focusin", ({ target }) => stopAt(target));
  group.addEventListener("keydown", (event) => {
    const move = { [back]: -1, [on]: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!move || isShortcut(event)) return;
    event.preventDefault();
    const own = all();
    own[clamp(own.indexOf(event.target) + move, 0, own.length - 1)].focus();
  });
}

/** Such keys are the browser's, as Alt and Left is. */
const isShortcut = ({ altKey, ctrlKey, metaKey }) => altKey || ctrlKey || metaKey;

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** How far across and down a key moves a cursor, if it does. */
function moveOf(event) {
  const move = { ...ARROWS, Home: [-Infinity, 0], End: [Infinity, 0] }[event.key];
  return isShortcut(event) ? undefined : move?.map((it) => it * (event.shiftKey ? 10 : 1));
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

function hideTip() {
  find("#tip").hidden = true;
}

/** Shows `lines` beside a place in the window. With none, hides the tip. */
function showTip({ clientX, clientY }, lines) {
  const tip = find("#tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", {}, line)));
  const beside = (at, size, room) => (at + 16 + size < room ? at + 16 : Math.max(0, at - 8 - size));
  tip.style.left = tip.style.top = 0;
  const [{ offsetWidth, offsetHeight }, { clientWidth }] = [tip, document.documentElement];
  tip.style.left = `${scrollX + beside(clientX, offsetWidth, clientWidth)}px`;
  tip.style.top = `${scrollY + beside(clientY, offsetHeight, innerHeight)}px`;
}

/** The same for the keyboard's cursor, at a place in a canvas. */
function showTipIn(canvas, [x, y], lines) {
  canvas.scrollIntoView({ block: "nearest" });
  const { left, top } = canvas.getBoundingClientRect();
  showTip({ clientX: left + x, clientY: top + y }, lines);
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
