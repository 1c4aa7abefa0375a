// Unpacks the data, writes the summary, and ties the views together.

function unpack() {
  const bytes = Uint8Array.from(atob(find("#data").textContent), (byte) => byte.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
  return new Response(stream).json();
}

/** Each of `shares` is an amount and a colour. */
function addCard(heading, figure, shares, note) {
  const parts = shares.map(([amount, colour]) => swatch(colour, { flexGrow: amount }));
  const lines = [element("span", {}, heading), element("b", {}, figure)];
  lines.push(element("div", { className: "shares" }, ...parts), element("span", {}, note));
  find("#summary").append(element("div", { className: "card" }, ...lines));
}

function showSummary({ summary, tiles }) {
  const { cycles, milliseconds, hostMilliseconds, productRoofline, wholeRoofline, allTiles, criticalPath } = summary;
  const byKind = (amounts) => Object.entries(KIND_COLOURS).map(([kind, it]) => [amounts[kind] ?? 0, it]);
  const share = (amounts, kind, all) => `${percent(amounts[kind] ?? 0, all)} ${kind}`;
  const host = hostMilliseconds === null ? "" : `, and about ${hostMilliseconds.toPrecision(2)} ms of host transfers`;
  const path = `${milliseconds.toPrecision(3)} ms${host}; critical path ${share(criticalPath, "exchange", cycles)}`;
  addCard("Simulated cycles", whole(cycles), byKind(criticalPath), path);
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

function showFailure({ failure, summary, memory }) {
  find("#failure").hidden = false;
  find("#cause").textContent = failure.message.split("\n")[0];
  find("#message").textContent = failure.message;
  find("#advice").append(...failure.advice.map((remedy) => element("li", {}, `Try: ${remedy}`)));
  find("#shown").textContent = summary
    ? "Below is the plan that comes closest. Its steps are counted as they would run, so their numbers can differ from the message's."
    : memory && "No plan can be laid out. Below, the buffers concerned lie end to end.";
}

/** Gives the function that opens a tile at a step. */
function showMemory(data, run) {
  const { memory, failure, budget, usable } = data;
  const [fullest, peak, peakStep] = memory.peaks.reduce((most, it) => (it[1] > most[1] ? it : most));
  const parts = [[peak, peak > budget ? ALARM : HEAT[1]], [Math.max(0, budget - peak), KIND_COLOURS.waiting]];
  const note = `tile ${fullest}; ${percent(peak, budget)} of the budget of ${whole(budget)}`;
  addCard("Fullest tile", `${whole(peak)} bytes`, parts, note);

  const [number, slider, atPeak] = ["#tile-number", "#step", "#at-peak"].map(find);
  find("#memory").hidden = false;
  [number.max, slider.max] = [data.tiles - 1, memory.steps.length - 1];
  find("#squeeze").checked = peak < (usable.end - usable.start) / 2;
  Object.assign(find("#axis"), { disabled: !run, value: failure || !run.span ? "steps" : "cycles" });
  const open = (tile, step = slider.valueAsNumber) => {
    [number.value, slider.value] = [tile, step];
    find("#step-name").textContent = describeStep(memory, step);
    heatMap.show(tile, atPeak.checked ? null : step);
    tileView.show(tile, step);
  };
  const heatMap = new HeatMap(data, (tile) => open(tile, atPeak.checked ? runOf(memory.peaks, tile)[2] : undefined));
  const tileView = new TileView(data, run, open);
  number.onchange = atPeak.onchange = () => open(clamp(Math.round(number.value), 0, data.tiles - 1));
  slider.oninput = () => {
    atPeak.checked = false;
    open(tileView.tile);
  };
  atPeak.checked = !failure;
  open(failure?.tile ?? fullest, failure?.step ?? peakStep);
  return open;
}

unpack().then((data) => {
  document.title = find("#title").textContent = data.title;
  find("#machine").textContent = `${whole(data.tiles)} tiles of ${data.target}. All cycles are simulated.`;
  const run = data.timeline && new Run(data);
  if (data.failure) showFailure(data);
  if (run) showSummary(data);
  const open = data.memory && showMemory(data, run);
  if (run) {
    const timeline = new Timeline(run, data.kernels.rows, open);
    const highlight = (matches) => (row) => {
      timeline.highlight(row && ((phase) => matches(phase, row)));
      if (row) timeline.section.scrollIntoView({ block: "nearest" });
    };
    fillTable(find("#ops"), OP_COLUMNS, data.ops, highlight((phase, row) => phase.op === row.name));
    fillTable(find("#kernels"), KERNEL_COLUMNS, data.kernels.rows, highlight((phase, row) => phase.kernel === row.kernel));
  }
  if (data.failure) find("#timeline").before(find("#memory"));
  document.body.dataset.ready = "";
});
