// The table of kernels.

const KERNEL_COLUMNS = [
  textColumn("kernel", "kernel"),
  shareColumn("share", "share", "of the run"),
  numberColumn("critical path", "cycles", "cycles"),
  numberColumn("timeline", "timeline_cycles", "cycles"),
  numberColumn("work", "work_cycles", "tile-cycles"),
  numberColumn("p95", "p95", "cycles"),
  numberColumn("max", "max", "cycles"),
  ...["phases", "tiles", "samples"].map((key) => numberColumn(key, key)),
  numberColumn("useful", "useful_percent", "of its time", tenths),
  numberColumn("coverage", "coverage_percent", "of samples", tenths),
  textColumn("definition", "definition"),
];

const kernelKey = (name) => `kernel ${name}`;

/** Selects a row of the data's kernels, and brings its assembly into view. */
function chooseKernel(kernel, run) {
  const label = `kernel ${kernel.kernel}: ${run.describeShare(kernel.cycles)}`;
  selection.toggle({ key: kernelKey(kernel.kernel), label, kernel, phases: (phase) => phase.kernel === kernel.kernel });
  if (selection.current) find(kernel.assembly ? "#assembly" : "#timeline").scrollIntoView({ block: "nearest" });
}

function showKernels({ kernels }, run) {
  const rowOf = (it) => ({ ...it, key: kernelKey(it.kernel), share: shareOf(it.cycles, run.span) });
  const options = { onChoose: (row) => chooseKernel(row, run), sum: (rows) => run.describeRows(rows) };
  new Table(find("#kernels"), KERNEL_COLUMNS, options).show(kernels.rows.map(rowOf).sort((a, b) => b.cycles - a.cycles));
}
