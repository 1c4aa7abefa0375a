// The tables of ops and of kernels.

const tenths = (value) => (value === null ? "n/a" : value.toFixed(1));

/** Each column is a heading, a key and, for a number, its format. */
const OP_COLUMNS = [
  ["op", "name"],
  ["cycles", "cycles", whole],
  ["in exchange", "exchange", whole],
  ["timeline", "timeline", whole],
  ["useful %", "useful", tenths],
  ["trips", "trips", whole],
  ["precision", "precision"],
  ["result", "result"],
  ["grid", "grid"],
  ["tiles", "tiles", whole],
  ["layout", "layout"],
  ["kernels", "kernels"],
];

const KERNEL_COLUMNS = [
  ["kernel", "kernel"],
  ...["phases", "tiles", "samples"].map((key) => [key, key, whole]),
  ["timeline", "timeline_cycles", whole],
  ["work", "work_cycles", whole],
  ["p95", "p95", whole],
  ["max", "max", whole],
  ["useful %", "useful_percent", tenths],
  ["coverage %", "coverage_percent", tenths],
  ["definition", "definition"],
];

/** `onChoose` gets the row that is clicked, or null when that is clicked again. */
function fillTable(section, columns, rows, onChoose) {
  const styled = (format) => ({ className: format ? "number" : "" });
  const lines = rows.map((row) => {
    const cell = ([, key, format]) =>
      element("td", { ...styled(format), title: format ? "" : row[key] }, (format ?? String)(row[key]));
    const line = element("tr", {}, ...columns.map(cell));
    line.onclick = () => {
      const chosen = find("tr.chosen");
      chosen?.classList.remove("chosen");
      line.classList.toggle("chosen", chosen !== line);
      onChoose(chosen === line ? null : row);
    };
    return { row, line, text: [...line.children].map((it) => it.textContent).join(" ").toLowerCase() };
  });
  const body = element("tbody", {}, ...lines.map(({ line }) => line));
  const headings = columns.map(([heading, key, format]) => {
    const onclick = ({ target }) => {
      const rises = target.ariaSort ? target.ariaSort === "descending" : !format;
      headings.forEach((other) => (other.ariaSort = null));
      target.ariaSort = rises ? "ascending" : "descending";
      const order = format ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
      const sorted = lines.toSorted((a, b) => (rises ? 1 : -1) * order(a.row[key], b.row[key]));
      body.append(...sorted.map(({ line }) => line));
    };
    return element("th", { ...styled(format), onclick }, heading);
  });
  section.querySelector("input").oninput = ({ target }) => {
    lines.forEach(({ line, text }) => (line.hidden = !text.includes(target.value.toLowerCase())));
  };
  section.querySelector("table").append(element("thead", {}, element("tr", {}, ...headings)), body);
  section.hidden = false;
}
