// What the views of memory share, and the controls that choose their tile and step.

const isOn = ({ tiles }, tile) => tiles.start <= tile && tile < tiles.end;

function lifeAt({ lives }, step) {
  const life = lives[search(lives.length, (at) => lives[at].end > step)];
  return life?.start <= step ? life : null;
}

function bytesAt({ blocks }, tile, step) {
  const held = blocks.filter((block) => isOn(block, tile) && lifeAt(block, step));
  return sumOf(held, (block) => runOf(block.bytes, tile)[1]);
}

/** A tile's blocks, with their addresses there. */
function blocksOn({ memory, usable, failure }, tile) {
  const fails = failure && runOf(memory.peaks, failure.tile ?? tile) === runOf(memory.peaks, tile);
  return memory.blocks.flatMap((block, id) => {
    if (!isOn(block, tile)) return [];
    const [start, bytes] = [block.addresses, block.bytes].map((runs) => runOf(runs, tile)[1]);
    const hasNoRoom = (fails && block.isLeftOut) || start + bytes > usable.end;
    return { ...block, id, start, bytes, end: start + bytes, hasNoRoom };
  });
}

const hasBudget = ({ budget, usable }) => budget < usable.end - usable.start;

function againstBudget(data, bytes) {
  const limit = hasBudget(data) ? `the budget of ${whole(data.budget)}` : `a tile's ${whole(data.budget)}`;
  return bytes > data.budget ? `${whole(bytes - data.budget)} over ${limit}` : `${percent(bytes, data.budget)} of ${limit}`;
}

const nameStep = ({ number, trip }) => `step ${number}${trip === null ? "" : ` of trip ${trip}`}`;

function describeStep(step) {
  const what = [step.action, step.op].filter(Boolean).join(", ");
  return `${nameStep(step)}${what && `: ${what}`}`;
}

const fullestOf = ({ peaks }) => peaks.reduce((most, it) => (it[1] > most[1] ? it : most));

/** Gives the function that opens a tile at a step. */
function showMemory(data, run) {
  const { memory, failure, failingStep, usable } = data;
  const [fullest, peak, peakStep] = fullestOf(memory);
  const [number, slider, atPeak] = ["#tile-number", "#step", "#at-peak"].map(find);
  find("#memory").hidden = false;
  [number.max, slider.max] = [data.tiles - 1, memory.steps.length - 1];
  find("#squeeze").checked = peak < (usable.end - usable.start) / 2;
  Object.assign(find("#axis"), { disabled: !run, value: failure || !run.span ? "steps" : "cycles" });
  const open = (tile, step = slider.valueAsNumber) => {
    [number.value, slider.value] = [tile, step];
    find("#step-name").textContent = slider.ariaValueText = describeStep(memory.steps[step]);
    heatMap.show(tile, atPeak.checked ? null : step);
    tileView.show(tile, step);
    buffers.show(tile, step, tileView.blocks);
  };
  const heatMap = new HeatMap(data, (tile) => open(tile, atPeak.checked ? runOf(memory.peaks, tile)[2] : undefined));
  const [tileView, buffers] = [new TileView(data, run, open), new Buffers(data)];
  number.onchange = atPeak.onchange = () => open(clamp(Math.round(number.value), 0, data.tiles - 1));
  slider.oninput = () => {
    atPeak.checked = false;
    open(tileView.tile);
  };
  atPeak.checked = !failure;
  open(failure?.tile ?? fullest, failingStep ?? peakStep);
  return open;
}
