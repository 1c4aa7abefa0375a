// The bytes that each tile holds.

const HEAT = ["#fdf3d0", "#f3b04e", "#b5482a"];

const isOn = ({ tiles }, tile) => tiles.start <= tile && tile < tiles.end;
const isLive = ({ lives }, step) => lives.some(({ start, end }) => start <= step && step < end);

function bytesAt({ blocks }, tile, step) {
  const held = blocks.filter((block) => isOn(block, tile) && isLive(block, step));
  return held.reduce((sum, block) => sum + runOf(block.bytes, tile)[1], 0);
}

function heat(share) {
  const place = clamp(share, 0, 0.999) * (HEAT.length - 1);
  const [low, high] = HEAT.slice(Math.floor(place)).map(channels);
  return `rgb(${low.map((value, at) => value + (high[at] - value) * (place % 1))})`;
}

class HeatMap {
  constructor(data, onChoose) {
    Object.assign(this, { data, canvas: find("#heat canvas") });
    this.canvas.onclick = (event) => this.tileAt(event) !== null && onChoose(this.tileAt(event));
    this.canvas.onpointermove = (event) => showTip(event, this.describe(this.tileAt(event)));
    this.canvas.onpointerleave = (event) => showTip(event, null);
    find("#heat .scale i").style.background = `linear-gradient(to right, ${HEAT})`;
    new ResizeObserver(() => this.runs && this.draw()).observe(this.canvas);
  }

  /** Without a `step`, each tile is shown at its own peak. */
  show(tile, step) {
    const { memory } = this.data;
    const atStep = ([first]) => [first, bytesAt(memory, first, step), step];
    Object.assign(this, { tile, runs: step === null ? memory.peaks : memory.peaks.map(atStep) });
    this.draw();
  }

  tileAt({ offsetX, offsetY }) {
    const [column, row] = [offsetX / this.width, offsetY / this.height].map(Math.floor);
    const tile = row * this.columns + column;
    return column < this.columns && tile >= 0 && tile < this.data.tiles ? tile : null;
  }

  describe(tile) {
    if (tile === null) return null;
    const [, bytes, step] = runOf(this.runs, tile);
    const share = `${percent(bytes, this.data.budget)} of the budget`;
    return [`tile ${tile}`, `${whole(bytes)} bytes at step ${step}`, share];
  }

  draw() {
    const { canvas, runs } = this;
    const { tiles, budget } = this.data;
    this.columns = Math.min(tiles, 2 ** Math.round(Math.log2(Math.sqrt(tiles))));
    this.width = canvas.clientWidth / this.columns;
    this.height = canvas.clientHeight / Math.ceil(tiles / this.columns);
    const held = runs.map((run) => run[1]);
    const [least, most] = [Math.min(...held), Math.max(...held)];
    find("#least").textContent = whole(least);
    find("#most").textContent = `${whole(most)} bytes`;
    const context = freshContext(canvas);
    const cell = (tile) => [
      (tile % this.columns) * this.width,
      Math.floor(tile / this.columns) * this.height,
      this.width - 1,
      this.height - 1,
    ];
    for (let tile = 0; tile < tiles; tile++) {
      const [bytes, [left, top, width, height]] = [runOf(runs, tile)[1], cell(tile)];
      context.fillStyle = heat(most > least ? (bytes - least) / (most - least) : most / budget);
      context.fillRect(left, top, width, height);
      // A dot marks a tile that is over the budget.
      context.fillStyle = INK;
      if (bytes > budget) context.fillRect(left + width / 2 - 1, top + height / 2 - 1, 2, 2);
    }
    Object.assign(context, { strokeStyle: "#1259c9", lineWidth: 2.5 });
    context.strokeRect(...cell(this.tile));
  }
}
