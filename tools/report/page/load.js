// The bytes that one tile holds against time, with the budget. It shares the tile's time axis.

class Load {
  constructor(data, view) {
    Object.assign(this, { data, view, canvas: find("#load") });
    const stepAt = ({ offsetX }) => view.stepAt(view.x.value(offsetX));
    this.canvas.onclick = (event) => view.onChoose(view.tile, stepAt(event));
    this.canvas.onpointermove = (event) => showTip(event, this.describe(stepAt(event)));
    this.canvas.onpointerleave = hideTip;
  }

  show(blocks) {
    this.bytes = new Float64Array(this.data.memory.steps.length + 1);
    for (const { lives, bytes } of blocks) {
      for (const { start, end } of lives) {
        this.bytes[start] += bytes;
        this.bytes[end] -= bytes;
      }
    }
    this.bytes.forEach((_, step) => (this.bytes[step] += this.bytes[step - 1] ?? 0));
  }

  describe(step) {
    const bytes = this.bytes[step];
    return [`${whole(bytes)} bytes`, againstBudget(this.data, bytes), describeStep(this.data.memory.steps[step])];
  }

  draw() {
    const { data, view, canvas } = this;
    const [{ left, width }, bottom] = [view.area, canvas.clientHeight - 1];
    const peak = runOf(data.memory.peaks, view.tile)[1];
    const level = (bytes) => bottom - (bytes / Math.max(peak, data.budget, 1)) * (bottom - 8);
    const [context, budget] = [freshContext(canvas), level(data.budget)];
    const [first, last] = [view.x.from, view.x.from + view.x.length].map((time) => view.stepAt(time));
    const across = (step) => clamp(view.x.pixel(view.edges[step]), left, left + width);
    context.fillStyle = "#9db8dd";
    const bars = new Path2D();
    for (let step = first; step <= last; step++) {
      bars.rect(across(step), bottom, across(step + 1) - across(step), level(this.bytes[step]) - bottom);
    }
    context.fill(bars);
    // A step that is over shows, however short it is and however little it is over.
    context.fillStyle = ALARM;
    for (let step = first; step <= last; step++) {
      if (this.bytes[step] <= data.budget) continue;
      const height = Math.max(3, budget - level(this.bytes[step]));
      context.fillRect(across(step), budget - height, Math.max(2, across(step + 1) - across(step)), height);
    }
    context.fillStyle = INK;
    context.fillRect(left, Math.round(budget), width, 1);
    if (first <= view.step && view.step <= last) context.fillRect((across(view.step) + across(view.step + 1)) / 2 - 0.75, 0, 1.5, bottom);
    context.textAlign = "right";
    const label = clamp(budget, 7, bottom - 18);
    context.fillText(hasBudget(data) ? "budget" : "memory", left - 6, label);
    context.fillText(whole(data.budget), left - 6, label + 12);
    if (label > 20) context.fillText(whole(peak), left - 6, 7);
  }
}
