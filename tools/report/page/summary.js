// The cards at the top, and the error of a model that does not fit.

/** How many of the buffers that found no room the error names. The list of live ones has all. */
const MOST_NAMED = 6;

/** Each of `shares` is an amount and a colour. */
function addCard(heading, figure, shares, note) {
  const parts = shares.map(([amount, colour]) => swatch(colour, { flexGrow: amount }));
  const lines = [element("span", {}, heading), element("b", {}, figure)];
  lines.push(element("div", { className: "shares" }, ...parts), element("span", {}, note));
  find("#summary").append(element("div", { className: "card" }, ...lines));
}

function showSummary({ summary, tiles, failure }) {
  const { cycles, milliseconds, hostMilliseconds, productRoofline, wholeRoofline, allTiles, criticalPath } = summary;
  const byKind = (amounts) => Object.entries(KIND_COLOURS).map(([kind, it]) => [amounts[kind] ?? 0, it]);
  const share = (amounts, kind, all) => `${percent(amounts[kind] ?? 0, all)} ${kind}`;
  const host = hostMilliseconds === null ? "" : `, and about ${hostMilliseconds.toPrecision(2)} ms of host transfers`;
  const path = `${milliseconds.toPrecision(3)} ms${host}; critical path ${share(criticalPath, "exchange", cycles)}`;
  addCard(failure ? "Simulated cycles, if it fitted" : "Simulated cycles", whole(cycles), byKind(criticalPath), path);
  const roofline = productRoofline || wholeRoofline;
  if (roofline) {
    const products = productRoofline ? `products ${whole(productRoofline)}, ` : "";
    const parts = [[roofline, KIND_COLOURS.compute], [cycles - roofline, KIND_COLOURS.waiting]];
    const note = `${products}all work ${whole(wholeRoofline)} cycles`;
    addCard("Distance from the roofline", `${(cycles / roofline).toFixed(2)}×`, parts, note);
  }
  const [compute, ...rest] = Object.keys(KIND_COLOURS).map((kind) => share(allTiles, kind, cycles * tiles));
  addCard("Time of all tiles", compute, byKind(allTiles), rest.join(", "));
}

function showFullest(data) {
  const [tile, peak] = fullestOf(data.memory);
  const parts = [[peak, peak > data.budget ? ALARM : HEAT[1]], [Math.max(0, data.budget - peak), KIND_COLOURS.waiting]];
  addCard("Fullest tile", `${whole(peak)} bytes`, parts, `tile ${tile}; ${againstBudget(data, peak)}`);
}

function fillList(box, lines) {
  box.hidden = !lines.length;
  box.querySelector("ul").append(...lines.map((line) => element("li", {}, line)));
}

function showFailure(data, open) {
  const { failure, failingStep, summary, memory } = data;
  find("#failure").hidden = false;
  find("#cause").textContent = failure.message.split("\n")[0];
  find("#message").textContent = failure.message;
  fillList(find("#advice"), failure.advice);
  if (!memory) return;
  const [named, rest] = [failure.left_out.slice(0, MOST_NAMED), failure.left_out.slice(MOST_NAMED)];
  const lines = named.map(({ name, size }) => `${name}: ${whole(size)} bytes`);
  if (rest.length) lines.push(`and ${whole(rest.length)} more: ${whole(sumOf(rest, (it) => it.size))} bytes`);
  find("#left-out p").textContent = `No room at step ${failure.step} for:`;
  fillList(find("#left-out"), lines);
  const tile = failure.tile ?? 0;
  const hasAddresses = blocksOn(data, tile).some((block) => block.hasNoRoom && block.end <= data.usable.end);
  const budgeted = hasAddresses ? " A budget counts bytes wherever they lie, so what has no room in it still has an address." : "";
  find("#shown span").textContent = summary
    ? `Below is the plan that comes closest.${budgeted}`
    : "No plan can be laid out. Below, the buffers concerned lie end to end.";
  const onclick = () => {
    open(tile, failingStep);
    find("#tile").scrollIntoView({ block: "nearest" });
  };
  find("#shown").append(element("button", { onclick }, `Open tile ${tile} at step ${failure.step}`));
  find("#timeline").before(find("#memory"));
}
