// One tile's addresses against time.

const ROLE_COLOURS = { activation: "#6fa3e3", weight: "#79c2a5", support: "#b4bcc9", buffer: "#6fa3e3" };
const NO_ROOM = "#f0655b";
const LEAST_NO_ROOM_PIXELS = 4;
/** The share of the axis that a stretch which holds nothing keeps, when squeezed. */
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
    Object.assign(this, { data, run, onChoose, load: new Load(data, this) });
    this.banks = data.regions.flatMap(({ range, element_bytes: bytes }, region) => {
      const count = Math.ceil((range.end - range.start) / bytes);
      const kind = ["executable", "interleaved"][region];
      const bank = (_, at) => ({ start: range.start + at * bytes, bytes, kind });
      return Array.from({ length: count }, bank);
    });
    const roles = new Set(data.memory.blocks.map((block) => block.role));
    const colours = Object.entries(ROLE_COLOURS).filter(([role]) => roles.has(role));
    const noRoom = data.failure ? [["no room", NO_ROOM]] : [];
    setLegend(this.section, [...colours, ...noRoom, ["banks, between dashed lines", "#e9edf3"], ["the chosen step", INK]]);
    find("#squeeze").onchange = find("#axis").onchange = () => this.show(this.tile, this.step);
    selection.watchers.push(() => this.draw());
  }

  show(tile, step) {
    const { data } = this;
    Object.assign(this, { tile, step, blocks: blocksOn(data, tile), unit: find("#axis").value });
    this.layOutTime();
    this.layOutAddresses();
    this.load.show(this.blocks);
    const [bytes, [, peak, when]] = [this.load.bytes[step], runOf(data.memory.peaks, tile)];
    const at = (step) => nameStep(data.memory.steps[step]);
    const atPeak = peak > bytes ? `; peak ${whole(peak)} at ${at(when)}` : "";
    find("#tile-facts").textContent = `${whole(bytes)} bytes at ${at(step)}, ${againstBudget(data, bytes)}${atPeak}`;
    find("#tile-facts").classList.toggle("alarming", bytes > data.budget);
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
    // In turn, the start of a stretch that holds nothing and of one that is used.
    const cuts = [usable.start];
    for (const { start, end } of this.blocks.toSorted((a, b) => a.start - b.start)) {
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
    for (const block of this.blocks.toSorted((a, b) => a.hasNoRoom - b.hasNoRoom)) {
      for (const life of block.lives) this.paintBlock(context, block, life);
    }
    context.beginPath();
    for (const { start } of this.banks) context.rect(area.left - 1, this.level(start), area.width + 2, 0);
    context.setLineDash([3, 5]);
    context.strokeStyle = "#1c243090";
    context.stroke();
    context.fillStyle = INK;
    if (this.addresses.at(-1) > data.usable.end) {
      context.fillRect(area.left, this.level(data.usable.end), area.width, 1.5);
      context.fillText("end of memory", area.left + area.width - 90, this.level(data.usable.end) + 10);
    }
    context.fillRect(this.x.pixel(this.middleOf(this.step)) - 0.75, area.top, 1.5, area.height);
    Object.assign(context, { strokeStyle: "#1259c9", lineWidth: 3 }).setLineDash([]);
    const chosen = this.blocks.find((block) => block.id === selection.current?.block);
    chosen?.lives.forEach((life) => context.strokeRect(...this.box(life, chosen)));
  }

  paintBlock(context, block, life) {
    const [left, top, width, height] = this.box(life, block);
    const name = `${life.name ?? block.name}${block.hasNoRoom ? ": no room" : ""}`;
    context.fillStyle = block.hasNoRoom ? NO_ROOM : ROLE_COLOURS[block.role];
    // What found no room must show, however thin: so it gets a least height, and then no outline.
    const isStretched = block.hasNoRoom && height < LEAST_NO_ROOM_PIXELS;
    context.fillRect(left, top, width, isStretched ? LEAST_NO_ROOM_PIXELS : height);
    if (width > 3 && height > 2 && !isStretched) context.strokeRect(left, top, width, height);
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
    this.load.draw();
  }

  nameTick(value) {
    if (this.unit === "cycles") return whole(value);
    const { number, trip } = this.data.memory.steps[value];
    return trip === null ? whole(number) : `${whole(number)}, trip ${trip}`;
  }

  /** Only a block that is live at that time is named. One too thin to point at may be two pixels away. */
  describe(time, height) {
    const [step, y] = [this.stepAt(time), this.y.pixel(height)];
    const live = this.blocks.filter((block) => lifeAt(block, step));
    const near = (slack) => live.findLast(({ start, end }) => this.level(end) - slack <= y && y <= this.level(start) + slack);
    return this.describePlace(step, interpolate(this.heights, this.addresses, height), near(0) ?? near(2));
  }

  describePlace(step, address, block) {
    const bank = this.banks.findIndex(({ start, bytes }) => start <= address && address < start + bytes);
    const isPast = address >= this.data.usable.end;
    const place = isPast || bank < 0 ? "past the end of memory" : `bank ${bank}, ${this.banks[bank].kind}`;
    const when = describeStep(this.data.memory.steps[step]);
    if (!block) return [isPast ? "nothing" : "free", `${hex(address)}, ${place}`, when];
    const facts = `${block.role}, ${whole(block.bytes)} bytes at ${hex(block.start)}`;
    return [lifeAt(block, step).name ?? block.name, block.hasNoRoom && "found no room", facts, block.detail, place, when];
  }

  /** Across, it chooses a step. Up and down, it goes through the blocks that are live then. */
  moveCursor(across, down) {
    if (across) this.onChoose(this.tile, clamp(this.step + across, 0, this.edges.length - 2));
    const live = this.blocks.filter((block) => lifeAt(block, this.step)).sort((a, b) => a.start - b.start);
    const here = search(live.length, (at) => live[at].end > (this.cursorAddress ?? 0));
    const block = live[clamp(Math.min(here, live.length - 1) - down, 0, live.length - 1)];
    const address = (this.cursorAddress = block ? (block.start + block.end) / 2 : this.addresses[0]);
    const point = [this.middleOf(this.step), interpolate(this.addresses, this.heights, address)];
    return [point, this.describePlace(this.step, address, block)];
  }

  middleOf(step) {
    return (this.edges[step] + this.edges[step + 1]) / 2;
  }

  stepAt(time) {
    return clamp(search(this.edges.length, (at) => this.edges[at] > time) - 1, 0, this.edges.length - 2);
  }

  choose(time) {
    this.onChoose(this.tile, this.stepAt(time));
  }
}
