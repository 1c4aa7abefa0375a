// Tiles against cycles.

const KERNEL_COLOURS = ["#3b73c4", "#3f9f7f", "#9a66c2", "#d1608a", "#5bbad5", "#8aa83c", "#24427a", "#8a5a3c"];
const OTHER_KERNELS = "#8793a5";

/** When each tile is in each phase. */
class Run {
  constructor({ tiles, timeline, summary }) {
    Object.assign(this, timeline, { tiles, span: summary.cycles });
    this.allEnds = new Float64Array(tiles * this.phases.length);
    for (let tile = 0; tile < tiles; tile++) {
      const ends = this.ends(tile);
      let clock = 0;
      this.phases.forEach((phase, index) => {
        ends[index] = clock = (phase.barrier ?? clock) + this.cycles(index, tile);
      });
    }
  }

  ends(tile) {
    return this.allEnds.subarray(tile * this.phases.length, (tile + 1) * this.phases.length);
  }

  cycles(phase, tile) {
    const row = this.rows[this.phases[phase].row];
    return tile < row.length ? row[tile] : 0;
  }

  /** The first phase that `tile` has not finished by `cycle`. */
  phaseAt(tile, cycle) {
    const ends = this.ends(tile);
    return search(ends.length, (phase) => ends[phase] > cycle);
  }
}

class Timeline extends Plot {
  unit = "cycles";

  constructor(run, kernels, onChoose) {
    super(find("#timeline"), new Axis(run.span, 40), new Axis(run.tiles, 4), false);
    Object.assign(this, { run, onChoose, image: element("canvas", {}) });
    const computing = new Set(run.phases.filter((it) => it.barrier === null).map((it) => it.kernel));
    const names = kernels.toSorted((a, b) => b.timeline_cycles - a.timeline_cycles).map((it) => it.kernel);
    const busiest = names.filter((name) => computing.has(name)).slice(0, KERNEL_COLOURS.length);
    this.colourOf = new Map(busiest.map((name, index) => [name, KERNEL_COLOURS[index]]));
    const others = computing.size > busiest.length ? [["other kernels", OTHER_KERNELS]] : [];
    setLegend(this.section, [...this.colourOf, ...others, ...Object.entries(KIND_COLOURS).slice(1)]);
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
    if (cycle < start) return ["waiting", when(ends[index - 1] ?? 0, start)];
    const { kernel, op, number, trip, definition } = run.phases[index];
    return [kernel, op, when(start, ends[index]), `phase ${number}${inTrip(trip)}`, definition];
  }

  choose(cycle, row) {
    const tile = Math.floor(row);
    const phase = this.run.phases[this.run.phaseAt(tile, cycle)] ?? this.run.phases.at(-1);
    this.onChoose(tile, phase?.step ?? 0);
  }
}
