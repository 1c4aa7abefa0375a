// One tile's addresses against time.

const ROLE_COLOURS = { activation: "#6fa3e3", weight: "#79c2a5", support: "#b4bcc9", unplaced: "#eab0a8" };
/** The share of the axis that a stretch without tensors keeps, when squeezed. */
const SQUEEZED_SHARE = 0.03;

/** Maps through the points `from[i]` to `to[i]`, both rising. */
function interpolate(from, to, value) {
  const next = clamp(search(from.length, (at) => from[at] > value), 1, from.length - 1);
  const share = (value - from[next - 1]) / (from[next] - from[next - 1]);
  return to[next - 1] + share * (to[next] - to[next - 1]);
}

class TileView extends Plot {
  constructor(data, run, onChoose) {
    super(find("#tile"), new Axis(1, 4), new Axis(1, 32), true);
    Object.assign(this, { data, run, onChoose });
    this.banks = data.regions.flatMap(({ range, element_bytes: bytes }, region) => {
      const count = Math.ceil((range.end - range.start) / bytes);
      const kind = ["executable", "interleaved"][region];
      const bank = (_, at) => ({ start: range.start + at * bytes, bytes, kind });
      return Array.from({ length: count }, bank);
    });
    const roles = new Set(data.memory.blocks.map((block) => block.role));
    const colours = Object.entries(ROLE_COLOURS).filter(([role]) => roles.has(role));
    setLegend(this.section, [...colours, ["banks, between dashed lines", "#e9edf3"], ["the chosen step", ALARM]]);
    find("#squeeze").onchange = find("#axis").onchange = () => this.show(this.tile, this.step);
  }

  show(tile, step) {
    const { memory } = this.data;
    const placed = (block) => {
      const [start, bytes] = [block.addresses, block.bytes].map((runs) => runOf(runs, tile)[1]);
      return { ...block, start, end: start + bytes };
    };
    const blocks = memory.blocks.filter((block) => isOn(block, tile)).map(placed);
    Object.assign(this, { tile, step, blocks, unit: find("#axis").value });
    this.layOutTime();
    this.layOutAddresses();
    const [, peak, when] = runOf(memory.peaks, tile);
    find("#tile-facts").textContent =
      `${whole(bytesAt(memory, tile, step))} bytes at step ${step}; ` +
      `peak ${whole(peak)} at step ${when}`;
    this.draw();
  }

  /** `edges` has when each step starts, and then the end. */
  layOutTime() {
    const { run, tile } = this;
    const count = this.data.memory.steps.length;
    this.edges = Array.from({ length: count + 1 }, (_, step) => step);
    if (this.unit === "cycles") {
      const ends = run.ends(tile);
      const before = (step) => search(ends.length, (phase) => run.phases[phase].step >= step) - 1;
      this.edges = this.edges.map((step) => (step === count ? run.span : (ends[before(step)] ?? 0)));
    }
    if (this.x.size !== this.edges[count]) this.x.reset(this.edges[count]);
  }

  /** `addresses` and `heights` map to each other. */
  layOutAddresses() {
    const { usable } = this.data;
    const top = this.blocks.reduce((top, block) => Math.max(top, block.end), usable.end);
    const tensors = this.blocks.filter((block) => block.role !== "support");
    // In turn, the start of a stretch without tensors and of one with them.
    const cuts = [usable.start];
    for (const { start, end } of tensors.sort((a, b) => a.start - b.start)) {
      if (cuts.length === 1 || start > cuts.at(-1)) cuts.push(start, end);
      else cuts.push(Math.max(cuts.pop(), end));
    }
    cuts.push(top);
    const lengths = cuts.slice(1).map((cut, at) => cut - cuts[at]);
    const used = lengths.reduce((sum, length, at) => sum + (at % 2) * length, 0);
    const longestGap = find("#squeeze").checked && used ? used * SQUEEZED_SHARE : Infinity;
    Object.assign(this, { addresses: [cuts[0]], heights: [0] });
    lengths.forEach((length, at) => {
      if (length <= 0) return;
      this.addresses.push(cuts[at + 1]);
      this.heights.push(this.heights.at(-1) + (at % 2 ? length : Math.min(length, longestGap)));
    });
    if (this.y.size !== this.heights.at(-1)) this.y.reset(this.heights.at(-1));
  }

  level(address) {
    return this.y.pixel(interpolate(this.addresses, this.heights, address));
  }

  /** No smaller than a pixel. */
  box(steps, { start, end }) {
    const [left, right] = [steps.start, steps.end].map((step) => this.x.pixel(this.edges[step]));
    const [top, bottom] = [this.level(end), this.level(start)];
    return [left, top, Math.max(1, right - left), Math.max(1, bottom - top)];
  }

  paint(context) {
    const { area, data } = this;
    const band = (start, end, colour) => {
      context.fillStyle = colour;
      context.fillRect(area.left, this.level(end), area.width, this.level(start) - this.level(end));
    };
    this.banks.forEach(({ start, bytes }, at) => band(start, start + bytes, at % 2 ? "#e9edf3" : "#fbfcfd"));
    band(data.usable.end, this.addresses.at(-1), "#fde3e1");
    context.strokeStyle = "#1c243099";
    context.lineWidth = 0.5;
    for (const block of this.blocks) {
      for (const life of block.lives) this.paintBlock(context, block, this.box(life, block));
    }
    context.beginPath();
    for (const { start } of this.banks) context.rect(area.left - 1, this.level(start), area.width + 2, 0);
    context.setLineDash([3, 5]);
    context.strokeStyle = "#1c243090";
    context.stroke();
    context.fillStyle = ALARM;
    if (this.addresses.at(-1) > data.usable.end) {
      context.fillRect(area.left, this.level(data.usable.end), area.width, 1.5);
      context.fillText("end of memory", area.left + area.width - 90, this.level(data.usable.end) + 9);
    }
    const [left, right] = [this.step, this.step + 1].map((step) => this.x.pixel(this.edges[step]));
    context.fillRect((left + right) / 2 - 0.75, area.top, 1.5, area.height);
  }

  paintBlock(context, { name, role }, [left, top, width, height]) {
    context.fillStyle = ROLE_COLOURS[role];
    context.fillRect(left, top, width, height);
    if (width > 3 && height > 2) context.strokeRect(left, top, width, height);
    const start = Math.max(left, this.area.left) + 4;
    if (height >= 12 && width > 30 && context.measureText(name).width < left + width - start) {
      context.fillStyle = INK;
      context.fillText(name, start, top + height / 2);
    }
  }

  paintMargins(context) {
    const { left, top, height } = this.area;
    let free = top + height + 1;
    for (const { start } of this.banks) {
      const level = this.level(start);
      if (level > free || level < top) continue;
      context.fillText(hex(start), left - 6, level);
      free = level - 13;
    }
  }

  describe(time, height) {
    const [x, y] = [this.x.pixel(time), this.y.pixel(height)];
    const isWithin = (block, slack) => (life) => {
      const [left, top, wide, tall] = this.box(life, block);
      return Math.max(left - x, x - left - wide, top - y, y - top - tall) <= slack;
    };
    const near = (slack) => this.blocks.findLast((block) => block.lives.some(isWithin(block, slack)));
    const [block, address] = [near(0) ?? near(2), interpolate(this.heights, this.addresses, height)];
    const bank = this.banks.findIndex(({ start, bytes }) => start <= address && address < start + bytes);
    const place = bank < 0 ? "past the end of memory" : `bank ${bank}, ${this.banks[bank].kind}`;
    const when = describeStep(this.data.memory, this.stepAt(time));
    if (!block) return ["free", `${hex(address)}, ${place}`, when];
    const range = `${whole(block.end - block.start)} bytes at ${hex(block.start)}`;
    return [block.name, `${block.role}, ${range}`, block.detail, place, when];
  }

  stepAt(time) {
    return clamp(search(this.edges.length, (at) => this.edges[at] > time) - 1, 0, this.edges.length - 2);
  }

  choose(time) {
    this.onChoose(this.tile, this.stepAt(time));
  }
}

function describeStep({ steps }, step) {
  const { op, action, trip } = steps[step];
  const what = [action, op].filter(Boolean).join(", ");
  return `step ${step}${inTrip(trip)}${what && `: ${what}`}`;
}
