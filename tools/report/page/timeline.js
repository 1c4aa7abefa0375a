// Tiles against cycles.

const KERNEL_COLOURS = ["#3b73c4", "#3f9f7f", "#9a66c2", "#d1608a", "#5bbad5", "#8aa83c", "#24427a", "#8a5a3c"];
const OTHER_KERNELS = "#8793a5";

class Timeline extends Plot {
  unit = "cycles";
  /** Where the keyboard is. */
  place = { tile: 0, cycle: 0 };

  constructor({ kernels, memory: { steps } }, run, onChoose) {
    super(find("#timeline"), new Axis(run.span, 40), new Axis(run.tiles, 4), false);
    Object.assign(this, { run, steps, onChoose, layers: new Layers(run, steps), image: element("canvas", {}) });
    const computing = new Set(run.phases.filter((it) => it.barrier === null).map((it) => it.kernel));
    const longest = kernels.rows.toSorted((a, b) => b.timeline_cycles - a.timeline_cycles);
    const busiest = longest.filter((it) => computing.has(it.kernel)).slice(0, KERNEL_COLOURS.length);
    this.colourOf = new Map(busiest.map((it, index) => [it.kernel, KERNEL_COLOURS[index]]));
    const named = busiest.map((it) => [it.kernel, this.colourOf.get(it.kernel), () => chooseKernel(it, run)]);
    const others = computing.size > busiest.length ? [["other kernels", OTHER_KERNELS]] : [];
    setLegend(this.section, [...named, ...others, ...Object.entries(KIND_COLOURS).slice(1)]);
    makeOneStop(find("#timeline .legend"), "button", "ArrowLeft", "ArrowRight");
    selection.watchers.push((chosen, before) => (chosen?.phases || before?.phases) && this.highlight(chosen?.phases));
    find("#show-critical").onchange = () => this.draw();
    this.section.hidden = false;
    this.highlight(null);
  }

  /** Fades the phases that `matches` refuses, and shows the cycles of the others. */
  highlight(matches) {
    const { run } = this;
    const pale = channels(KIND_COLOURS.waiting);
    let [from, to] = [run.span, 0];
    this.colours = run.phases.map((phase, index) => {
      const own = phase.barrier === null ? this.colourOf.get(phase.kernel) : KIND_COLOURS.exchange;
      const strength = !matches || matches(phase) ? 1 : 0.15;
      for (let tile = 0; matches && strength === 1 && tile < run.tiles; tile++) {
        const [end, cycles] = [run.ends(tile)[index], run.cycles(index, tile)];
        if (cycles) [from, to] = [Math.min(from, end - cycles), Math.max(to, end)];
      }
      return Float32Array.from(channels(own ?? OTHER_KERNELS), (value, at) => (value - pale[at]) * strength);
    });
    if (from < to) this.x.show(from - (to - from) / 2, 2 * (to - from));
    else this.x.reset();
    this.draw();
  }

  /** Each pixel blends the phases that it covers, so that none is lost by being short. */
  paintTile(tile, pixels, line) {
    const [{ run, x }, width] = [this, line.length / 4];
    const [ends, scale] = [run.ends(tile), width / x.length];
    line.fill(0);
    for (let phase = run.phaseAt(tile, x.from); phase < ends.length; phase++) {
      const left = Math.max(0, (ends[phase] - run.cycles(phase, tile) - x.from) * scale);
      const right = Math.min(width, (ends[phase] - x.from) * scale);
      if (left >= width) break;
      const colour = this.colours[phase];
      for (let column = left | 0; column < right; column++) {
        const share = (right < column + 1 ? right : column + 1) - (left > column ? left : column);
        line[4 * column] += share * colour[0];
        line[4 * column + 1] += share * colour[1];
        line[4 * column + 2] += share * colour[2];
      }
    }
    const [red, green, blue] = channels(KIND_COLOURS.waiting);
    for (let at = 0; at < line.length; at += 4) {
      pixels[at] = red + line[at];
      pixels[at + 1] = green + line[at + 1];
      pixels[at + 2] = blue + line[at + 2];
      pixels[at + 3] = 255;
    }
  }

  paint(context) {
    const { x, y, area, image, run } = this;
    const [width, height] = [Math.ceil(area.width), Math.ceil(area.height)];
    const pixels = new ImageData(width, height);
    const [bytes, line] = [4 * width, new Float32Array(4 * width)];
    for (let row = 0, last = -1; row < height; row++) {
      const tile = Math.min(run.tiles - 1, Math.floor(y.value(area.top + row + 0.5)));
      if (tile === last) pixels.data.copyWithin(row * bytes, (row - 1) * bytes, row * bytes);
      else this.paintTile(tile, pixels.data.subarray(row * bytes), line);
      last = tile;
    }
    Object.assign(image, { width, height }).getContext("2d").putImageData(pixels, 0, 0);
    context.imageSmoothingEnabled = false;
    context.drawImage(image, area.left, area.top, area.width, area.height);
    this.layers.draw(x);
    this.layers.paintEdges(context, x, area);
    if (!find("#show-critical").checked) return;
    context.fillStyle = INK;
    for (const [start, end, tile] of run.critical) {
      context.fillRect(x.pixel(start), y.pixel(tile + 0.5) - 2, x.pixel(end) - x.pixel(start), 4);
    }
  }

  paintMargins(context) {
    for (const tile of this.y.ticks(30)) {
      context.fillText(`tile ${tile}`, this.area.left - 6, this.y.pixel(tile + 0.5));
    }
  }

  describe(cycle, row) {
    const [{ run }, tile] = [this, Math.floor(row)];
    const [ends, index] = [run.ends(tile), run.phaseAt(tile, cycle)];
    const start = index < ends.length ? ends[index] - run.cycles(index, tile) : run.span;
    const when = (from, to) => `tile ${tile}: ${whole(to - from)} cycles from ${whole(from)}`;
    if (cycle < start || index === ends.length) return ["waiting", when(ends[index - 1] ?? 0, start)];
    const { kernel, number, step, definition } = run.phases[index];
    const { op, layer } = this.steps[step];
    const where = [layer, nameStep(this.steps[step]), `phase ${number}`].filter(Boolean).join(", ");
    return [kernel, op, when(start, ends[index]), where, definition];
  }

  /** Across, it goes from one of the tile's phases to the next. */
  moveCursor(across, down) {
    const { run, place, x } = this;
    const tile = (place.tile = clamp(place.tile + down, 0, run.tiles - 1));
    if (place.cycle < x.from || place.cycle > x.from + x.length) place.cycle = x.from + x.length / 2;
    const middle = (end, phase) => (run.cycles(phase, tile) ? end - run.cycles(phase, tile) / 2 : []);
    const middles = Array.from(run.ends(tile)).flatMap(middle);
    if (across && middles.length) {
      const here = run.phaseAt(tile, place.cycle);
      const next = search(middles.length, (at) => run.phaseAt(tile, middles[at]) >= here + (across > 0));
      place.cycle = middles[clamp(next + across - (across > 0), 0, middles.length - 1)];
    }
    return [[place.cycle, tile + 0.5], this.describe(place.cycle, tile)];
  }

  chooseCursor() {
    this.choose(this.place.cycle, this.place.tile);
  }

  choose(cycle, row) {
    const tile = Math.floor(row);
    const phase = this.run.phases[this.run.phaseAt(tile, cycle)] ?? this.run.phases.at(-1);
    this.place = { tile, cycle };
    this.onChoose(tile, phase?.step ?? 0);
  }
}
