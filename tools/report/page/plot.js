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

  /** Moves as little as it takes to have `value` well in sight. */
  reveal(value) {
    const margin = this.length / 20;
    this.show(clamp(this.from, value + margin - this.length, value - margin), this.length);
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

/**
 * A subclass gives `paint`, `paintMargins`, `describe` and `choose`. For the keyboard it gives
 * `moveCursor`, which takes how far across and down, and gives the new point and its tip.
 */
class Plot {
  constructor(section, x, y, rises) {
    Object.assign(this, { section, x, y, rises, canvas: section.querySelector(".plot") });
    const button = (text, title, act) =>
      element("button", { title, ariaLabel: title, onclick: () => (act(), this.draw()) }, text);
    section.querySelector(".zoom").append(
      button("+", "Zoom in", () => x.zoom(0.5)),
      button("−", "Zoom out", () => x.zoom(2)),
      button("all", "Show all", () => (x.reset(), y.reset())),
    );
    this.canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.canvas.onpointerdown = (event) => {
      this.cursor = null;
      this.canvas.setPointerCapture(event.pointerId);
      this.grip = { left: event.offsetX, top: event.offsetY, x: x.from, y: y.from };
    };
    this.canvas.onpointermove = (event) => this.onMove(event);
    this.canvas.onpointerup = (event) => {
      if (this.grip && !this.grip.hasMoved && this.pointAt(event)) this.choose(...this.pointAt(event));
      this.grip = null;
    };
    this.canvas.onpointerleave = this.canvas.onpointercancel = () => {
      this.grip = null;
      hideTip();
    };
    this.canvas.onkeydown = (event) => this.onKey(event);
    this.canvas.onfocus = () => this.canvas.matches(":focus-visible") && this.showCursor(0, 0);
    this.canvas.onblur = () => {
      this.cursor = null;
      hideTip();
      this.draw();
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
    this.onMove(event);
  }

  onKey(event) {
    const { x, y } = this;
    const zoom = (axis, factor) => () => axis.zoom(factor, this.cursor?.[axis === x ? 0 : 1]);
    const actions = {
      "+": zoom(x, 0.5),
      "=": zoom(x, 0.5),
      "-": zoom(x, 2),
      PageUp: zoom(y, 0.5),
      PageDown: zoom(y, 2),
      0: () => (x.reset(), y.reset()),
      Enter: () => this.chooseCursor?.(),
    };
    const [act, move] = [actions[event.key], moveOf(event)];
    if (isShortcut(event) || !(act || move)) return;
    event.preventDefault();
    act?.();
    this.showCursor(...(move ?? [0, 0]));
  }

  showCursor(across, down) {
    const [point, lines] = this.moveCursor(across, down);
    this.cursor = point;
    [this.x, this.y].forEach((axis, at) => axis.reveal(point[at]));
    this.draw();
    showTipIn(this.canvas, [this.x.pixel(point[0]), this.y.pixel(point[1])], lines);
  }

  paintCursor(context) {
    context.beginPath();
    context.arc(this.x.pixel(this.cursor[0]), this.y.pixel(this.cursor[1]), 4, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: "#fff", strokeStyle: INK, lineWidth: 2 }).setLineDash([]);
    context.fill();
    context.stroke();
  }

  nameTick(value) {
    return whole(value);
  }

  onMove(event) {
    const { grip, x, y } = this;
    if (!grip) return showTip(event, this.pointAt(event) && this.describe(...this.pointAt(event)));
    const [across, down] = [event.offsetX - grip.left, event.offsetY - grip.top];
    grip.hasMoved ||= Math.hypot(across, down) > 3;
    if (!grip.hasMoved) return;
    hideTip();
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
    if (this.cursor) this.paintCursor(context);
    context.restore();
    context.strokeStyle = "#c8ced8";
    context.strokeRect(left - 0.5, top - 0.5, width + 1, height + 1);
    context.fillStyle = "#5d6878";
    for (const tick of x.ticks(100)) {
      context.fillRect(x.pixel(tick), top + height, 1, 5);
      const name = this.nameTick(tick);
      const fits = x.pixel(tick) + context.measureText(name).width < left + width;
      if (fits) context.fillText(name, x.pixel(tick) + 3, top + height + 12);
    }
    context.textAlign = "right";
    context.fillText(this.unit, left - 6, top + height + 12);
    this.paintMargins(context);
    canvas.dataset.shown = `${Math.round(x.from)}..${Math.round(x.from + x.length)}`;
  }
}
