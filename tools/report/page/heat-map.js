// The bytes that each tile holds.

const HEAT = ["#fdf3d0", "#f3b04e", "#b5482a"];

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
    this.canvas.onpointerleave = this.canvas.onblur = hideTip;
    this.canvas.onfocus = () => this.canvas.matches(":focus-visible") && this.showCursor();
    this.canvas.onkeydown = (event) => {
      const [across, down] = moveOf(event) ?? [];
      if (across === undefined) return;
      event.preventDefault();
      const tile = this.tile + down * this.columns;
      onChoose(clamp((tile >= 0 && tile < data.tiles ? tile : this.tile) + across, 0, data.tiles - 1));
      this.showCursor();
    };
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

  showCursor() {
    const [left, top, width, height] = this.cell(this.tile);
    showTipIn(this.canvas, [left + width / 2, top + height / 2], this.describe(this.tile));
  }

  cell(tile) {
    const { columns, width, height } = this;
    return [(tile % columns) * width, Math.floor(tile / columns) * height, width - 1, height - 1];
  }

  tileAt({ offsetX, offsetY }) {
    const [column, row] = [offsetX / this.width, offsetY / this.height].map(Math.floor);
    const tile = row * this.columns + column;
    return column < this.columns && tile >= 0 && tile < this.data.tiles ? tile : null;
  }

  describe(tile) {
    if (tile === null) return null;
    const [, bytes, step] = runOf(this.runs, tile);
    const when = nameStep(this.data.memory.steps[step]);
    return [`tile ${tile}`, `${whole(bytes)} bytes at ${when}`, againstBudget(this.data, bytes)];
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
    let over = 0;
    Object.assign(context, { strokeStyle: INK, lineWidth: 1 });
    for (let tile = 0; tile < tiles; tile++) {
      const [bytes, [left, top, width, height]] = [runOf(runs, tile)[1], this.cell(tile)];
      context.fillStyle = heat(most > least ? (bytes - least) / (most - least) : most / budget);
      context.fillRect(left, top, width, height);
      if (bytes <= budget) continue;
      over++;
      const [x, y, arm] = [left + width / 2, top + height / 2, Math.min(width, height, 48) / 3];
      for (const slope of [-1, 1]) {
        context.moveTo(x - arm, y - slope * arm);
        context.lineTo(x + arm, y + slope * arm);
      }
    }
    context.stroke();
    const limit = hasBudget(this.data) ? "the budget" : "their memory";
    find("#over").textContent = over ? `× ${whole(over)} of ${counted(tiles, "tile")} over ${limit}` : "";
    Object.assign(context, { strokeStyle: "#1259c9", lineWidth: 2.5 });
    context.strokeRect(...this.cell(this.tile));
  }
}
