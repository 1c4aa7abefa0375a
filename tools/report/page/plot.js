// A canvas with two axes that can be zoomed and moved.

/** The visible part of `0..size`, and the pixels that it lies on. */
class Axis {
  constructor(size, finest) {
    this.finest = finest;
    this.reset(size);
  }

  reset(size = this.size) {
    this.size = Math.max(size, 1);
    this.show(0, this.size);
  }

  show(from, length) {
    this.length = clamp(length, Math.min(this.finest, this.size), this.size);
    this.from = clamp(from, 0, this.size - this.length);
  }

  zoom(factor, centre = this.from + this.length / 2) {
    const length = clamp(this.length * factor, Math.min(this.finest, this.size), this.size);
    this.show(centre - ((centre - this.from) * length) / this.length, length);
  }

  pixel(value) {
    return this.origin + ((value - this.from) / this.length) * this.pixels;
  }

  value(pixel) {
    return this.from + ((pixel - this.origin) / this.pixels) * this.length;
  }

  /** Round values, at least `gap` pixels apart. */
  ticks(gap) {
    const least = Math.max(1, (this.length * gap) / Math.abs(this.pixels));
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((digit) => digit * power).find((it) => it >= least);
    const first = Math.ceil(this.from / step);
    const count = Math.ceil((this.from + this.length) / step) - first;
    return Array.from({ length: count }, (_, index) => (first + index) * step);
  }
}

/** A subclass gives `paint`, `paintMargins`, `describe` and `choose`. */
class Plot {
  constructor(section, x, y, rises) {
    Object.assign(this, { section, x, y, rises, canvas: section.querySelector("canvas") });
    const button = (text, title, act) =>
      element("button", { title, onclick: () => (act(), this.draw()) }, text);
    section.querySelector(".zoom").append(
      button("+", "Zoom in", () => x.zoom(0.5)),
      button("−", "Zoom out", () => x.zoom(2)),
      button("all", "Show all", () => (x.reset(), y.reset())),
    );
    this.canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.canvas.onpointerdown = (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      this.grip = { left: event.offsetX, top: event.offsetY, x: x.from, y: y.from };
    };
    this.canvas.onpointermove = (event) => this.onMove(event);
    this.canvas.onpointerup = (event) => {
      if (this.grip && !this.grip.hasMoved && this.pointAt(event)) this.choose(...this.pointAt(event));
      this.grip = null;
    };
    this.canvas.onpointerleave = this.canvas.onpointercancel = (event) => {
      this.grip = null;
      showTip(event, null);
    };
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  pointAt(event) {
    const point = [this.x.value(event.offsetX), this.y.value(event.offsetY)];
    const isShown = (axis, at) => point[at] >= axis.from && point[at] < axis.from + axis.length;
    return [this.x, this.y].every(isShown) ? point : null;
  }

  onWheel(event) {
    const [axis, pixel] = event.shiftKey ? [this.y, event.offsetY] : [this.x, event.offsetX];
    const turn = event.deltaY || (event.shiftKey ? event.deltaX : 0);
    // With nothing more to show, the page scrolls on.
    if (turn >= 0 && axis.length === axis.size) return;
    event.preventDefault();
    axis.zoom(Math.exp(clamp(turn, -200, 200) / 300), axis.value(pixel));
    this.draw();
  }

  onMove(event) {
    const { grip, x, y } = this;
    if (!grip) return showTip(event, this.pointAt(event) && this.describe(...this.pointAt(event)));
    const [across, down] = [event.offsetX - grip.left, event.offsetY - grip.top];
    grip.hasMoved ||= Math.hypot(across, down) > 3;
    if (!grip.hasMoved) return;
    x.show(grip.x - (across / x.pixels) * x.length, x.length);
    y.show(grip.y - (down / y.pixels) * y.length, y.length);
    this.draw();
  }

  draw() {
    const { x, y, canvas } = this;
    const [left, top] = [62, 6];
    const [width, height] = [canvas.clientWidth - left - 4, canvas.clientHeight - top - 22];
    if (width < 1) return;
    this.area = { left, top, width, height };
    Object.assign(x, { origin: left, pixels: width });
    Object.assign(y, this.rises ? { origin: top + height, pixels: -height } : { origin: top, pixels: height });
    const context = freshContext(canvas);
    context.save();
    context.rect(left, top, width, height);
    context.clip();
    this.paint(context);
    context.restore();
    context.strokeStyle = "#c8ced8";
    context.strokeRect(left - 0.5, top - 0.5, width + 1, height + 1);
    context.fillStyle = "#5d6878";
    for (const tick of x.ticks(100)) {
      context.fillRect(x.pixel(tick), top + height, 1, 5);
      const fits = x.pixel(tick) + context.measureText(whole(tick)).width < left + width;
      if (fits) context.fillText(whole(tick), x.pixel(tick) + 3, top + height + 12);
    }
    context.textAlign = "right";
    context.fillText(this.unit, left - 6, top + height + 12);
    this.paintMargins(context);
    canvas.dataset.shown = `${Math.round(x.from)}..${Math.round(x.from + x.length)}`;
  }
}
