// A table that can be sorted and filtered, and whose rows can be chosen.

const byName = new Intl.Collator("en", { numeric: true }).compare;
const tenths = (value) => `${value.toFixed(1)}%`;

const textColumn = (heading, key) => ({ heading, key });
const numberColumn = (heading, key, unit = "", format = whole) => ({ heading, key, unit, format });
/** Its values are percentages, and are drawn as bars too. */
const shareColumn = (heading, key, unit) => ({ ...numberColumn(heading, key, unit, tenths), hasBar: true });

const cellText = (row, { key, format }) => (row[key] === null ? "n/a" : (format ?? String)(row[key]));

class Table {
  /**
   * A row's `key` is that of its selection. Given a row and the filter's text, `narrow` may give
   * the part of the row that matches. `sum` describes the rows that are left.
   */
  constructor(section, columns, { onChoose, narrow = () => null, sum = () => "" }) {
    Object.assign(this, { section, columns, onChoose, narrow, sum, body: element("tbody", {}) });
    this.filter = section.querySelector("input[type=search]");
    this.filter?.addEventListener("input", () => this.draw());
    this.headings = columns.map((column) => this.heading(column));
    section.querySelector("table").append(element("thead", {}, element("tr", {}, ...this.headings)), this.body);
    makeOneStop(section.querySelector("thead"), "button", "ArrowLeft", "ArrowRight");
    makeOneStop(this.body, "tr", "ArrowUp", "ArrowDown");
    this.body.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      event.target.click();
    });
    selection.watchers.push(() => this.markChosen());
  }

  heading(column) {
    const unit = element("small", {}, column.unit ?? "");
    const button = element("button", {}, element("span", {}, column.heading), unit);
    const heading = element("th", { className: column.format ? "number" : "", scope: "col" }, button);
    heading.onclick = () => {
      const rises = heading.ariaSort ? heading.ariaSort === "descending" : !column.format;
      this.headings.forEach((other) => (other.ariaSort = null));
      heading.ariaSort = rises ? "ascending" : "descending";
      const order = column.format ? (a, b) => a - b : byName;
      this.order = (a, b) => (rises ? 1 : -1) * order(a[column.key], b[column.key]);
      this.draw();
    };
    return heading;
  }

  show(rows) {
    this.rows = rows;
    this.section.hidden = false;
    this.draw();
  }

  draw() {
    const text = this.filter?.value.trim().toLowerCase() ?? "";
    const hasText = (row) => this.columns.some((column) => cellText(row, column).toLowerCase().includes(text));
    const matching = (row) => this.narrow(row, text) ?? (hasText(row) ? row : []);
    this.shown = text ? this.rows.flatMap(matching) : [...this.rows];
    if (this.order) this.shown.sort(this.order);
    this.body.replaceChildren();
    for (const row of this.shown) this.body.append(this.line(row));
    this.body.firstChild?.setAttribute("tabindex", 0);
    this.markChosen();
    if (!this.filter) return;
    const count = `${whole(this.shown.length)} of ${whole(this.rows.length)} match${this.sum(this.shown)}`;
    this.section.querySelector("output").textContent = text && count;
  }

  line(row) {
    const cell = (column) => {
      const text = cellText(row, column);
      const made = element("td", column.format ? { className: "number" } : { title: text }, text);
      if (column.hasBar) made.style.setProperty("--share", `${row[column.key] ?? 0}%`);
      return made;
    };
    const properties = { tabIndex: -1, className: row.isAlarming ? "alarming" : "", onclick: () => this.onChoose(row) };
    return element("tr", properties, ...this.columns.map(cell));
  }

  markChosen() {
    this.shown?.forEach(({ key }, at) => {
      const isChosen = Boolean(key) && key === selection.current?.key;
      this.body.children[at].classList.toggle("chosen", isChosen);
      this.body.children[at].ariaCurrent = isChosen ? "true" : null;
    });
  }
}
