// The table of ops. An op in a loop is one row, which a filter can narrow to some of its trips.

const OP_COLUMNS = [
  textColumn("op", "name"),
  textColumn("layer", "layer"),
  shareColumn("share", "share", "of the run"),
  numberColumn("critical path", "cycles", "cycles"),
  numberColumn("in exchange", "exchange", "cycles"),
  numberColumn("timeline", "timeline", "cycles"),
  numberColumn("useful", "useful", "of its time", tenths),
  numberColumn("trips", "trips"),
  textColumn("precision", "precision"),
  textColumn("result", "result"),
  textColumn("grid", "grid"),
  numberColumn("tiles", "tiles"),
  textColumn("layout", "layout"),
  textColumn("kernels", "kernels"),
];

function showOps({ ops, memory: { steps } }, run) {
  const rowOf = (op, byTrip) => {
    const isWhole = byTrip.length === op.byTrip.length;
    const total = (key) => (isWhole ? op[key] : sumOf(byTrip, (trip) => trip[key]));
    const own = byTrip.map((trip) => steps[trip.step]);
    const layers = [...new Set(own.map((step) => step.layer).filter(Boolean))];
    return {
      ...op,
      op,
      key: `op ${isWhole ? "all" : own.map((step) => step.trip)} ${op.name}`,
      name: isWhole ? op.name : own[0].op,
      layer: layers.length > 2 ? `${layers[0]} … ${layers.at(-1)}` : layers.join(", "),
      share: shareOf(total("cycles"), run.span),
      cycles: total("cycles"),
      exchange: total("exchange"),
      timeline: total("timeline"),
      trips: isWhole ? op.trips : byTrip.length,
      tripNumbers: new Set(own.map((step) => step.trip)),
    };
  };
  const narrow = ({ op }, text) => {
    const matches = ({ step }) => [steps[step].op, steps[step].layer].some((it) => it?.toLowerCase().includes(text));
    const byTrip = op.byTrip.filter(matches);
    return byTrip.length ? rowOf(op, byTrip) : null;
  };
  const onChoose = (row) => {
    const trips = row.trips > 1 ? `, in ${whole(row.trips)} trips` : "";
    const phases = (phase) => phase.op === row.op.name && row.tripNumbers.has(phase.trip);
    selection.toggle({ key: row.key, label: `op ${row.name}${trips}: ${run.describeShare(row.cycles)}`, phases });
    if (selection.current) find("#timeline").scrollIntoView({ block: "nearest" });
  };
  const columns = OP_COLUMNS.filter(({ key }) => key !== "layer" || steps.some((step) => step.layer));
  const table = new Table(find("#ops"), columns, { onChoose, narrow, sum: (rows) => run.describeRows(rows) });
  table.show(ops.map((op) => rowOf(op, op.byTrip)));
}
