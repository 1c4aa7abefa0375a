// The one thing that is selected: an op, a kernel, a layer or a buffer.

/** A selection has a `key` and a `label`, and may have a test of `phases`, a `kernel` or a `block`. */
const selection = {
  current: null,
  watchers: [],

  /** Selecting the same again clears it. */
  toggle(next) {
    this.set(next.key === this.current?.key ? null : next);
  },

  set(next) {
    const before = this.current;
    this.current = next;
    find("#selection").hidden = !next;
    find("#selected").textContent = next?.label ?? "";
    this.watchers.forEach((watcher) => watcher(next, before));
  },

  clear() {
    if (!this.current) return;
    const hadFocus = document.activeElement.closest("#selection, #assembly");
    const source = find("tr.chosen, #layers .chosen");
    this.set(null);
    if (hadFocus) source?.focus();
    // A selection may have scrolled the page away from where the keyboard is.
    find(":focus-visible")?.scrollIntoView({ block: "nearest" });
  },
};

find("#selection button").onclick = () => selection.clear();

addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  hideTip();
  selection.clear();
});
