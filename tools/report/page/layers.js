// The model's layers, as a row of buttons over the timeline.

/** A band that is narrower than so many pixels is left out until the timeline is zoomed. */
const NARROWEST_BAND = 4;

class Layers {
  constructor(run, steps) {
    Object.assign(this, { run, steps, row: find("#layers"), bands: [] });
    let last = null;
    run.phases.forEach((phase, index) => {
      const [name, end] = [steps[phase.step].layer, run.finishes[index]];
      if (last?.name === name) last.end = end;
      else this.bands.push((last = { name, start: last?.end ?? 0, end }));
    });
    this.bands = this.bands.filter((band) => band.name !== null);
    this.row.hidden = !this.bands.length;
    makeOneStop(this.row, "button", "ArrowLeft", "ArrowRight");
  }

  choose(name) {
    const own = this.bands.filter((band) => band.name === name);
    const label = `${name}: ${this.run.describeShare(sumOf(own, (band) => band.end - band.start))}`;
    selection.toggle({ key: `layer ${name}`, label, phases: (phase) => this.steps[phase.step].layer === name });
  }

  paintEdges(context, x, { top, height }) {
    context.fillStyle = "#1c243080";
    for (const { start, end, button } of this.bands) {
      if (button?.isConnected) [start, end].forEach((edge) => context.fillRect(Math.round(x.pixel(edge)), top, 1, height));
    }
  }

  draw(x) {
    let next = null;
    for (const band of this.bands.toReversed()) {
      const [left, right] = [band.start, band.end].map((it) => clamp(x.pixel(it), x.origin, x.origin + x.pixels));
      // A button that has the focus stays, so that the keyboard keeps its place.
      if (right - left < NARROWEST_BAND && band.button !== document.activeElement) {
        band.button?.remove();
        continue;
      }
      const { name } = band;
      band.button ??= element("button", { title: name, tabIndex: -1, onclick: () => this.choose(name) }, name);
      if (!band.button.isConnected) this.row.insertBefore(band.button, next);
      band.button.classList.toggle("chosen", selection.current?.key === `layer ${name}`);
      Object.assign(band.button.style, { left: `${left}px`, width: `${right - left}px` });
      next = band.button;
    }
    if (!this.row.querySelector("[tabindex='0']")) next?.setAttribute("tabindex", 0);
  }
}
