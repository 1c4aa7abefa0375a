// The selected kernel's assembly, and its loops.

const LOOP_COLUMNS = [
  textColumn("loop", "name"),
  textColumn("thread", "thread"),
  shareColumn("share", "share", "of the call"),
  numberColumn("in all", "cycles", "cycles"),
  numberColumn("trips", "trips"),
  numberColumn("a trip", "cyclesATrip", "cycles"),
];

class Assembly {
  constructor() {
    Object.assign(this, { section: find("#assembly"), listing: find("#listing") });
    this.table = new Table(find("#loops"), LOOP_COLUMNS, { onChoose: (loop) => this.goTo(loop) });
    selection.watchers.push((chosen) => {
      this.section.hidden = !chosen?.kernel?.assembly;
      if (!this.section.hidden) this.show(chosen.kernel);
    });
  }

  show({ kernel, assembly: { rows, loops, bytes, op, tile, cycles } }) {
    const call = `its longest call, for ${op} on tile ${tile}`;
    find("#assembly h2").textContent = `Assembly of ${kernel}`;
    find("#assembly .note").textContent =
      cycles === null
        ? `${whole(bytes)} bytes. In this plan ${call}, cannot run, so trips are not counted.`
        : `${whole(bytes)} bytes. The figures are of ${call}, which takes ${whole(cycles)} simulated cycles. ` +
          "A loop's cycles are its busiest thread's, and include the loops and the workers that it starts.";
    const rowOf = (loop, at) => {
      const outer = loops.findLastIndex((other) => other !== loop && other.rows.includes(loop.first));
      return {
        ...loop,
        number: at + 1,
        name: outer < 0 ? `${at + 1}` : `${at + 1}, within ${outer + 1}`,
        share: cycles === null ? null : shareOf(loop.cycles, cycles),
        cyclesATrip: loop.cyclesATrip ?? (loop.trips ? loop.cycles / loop.trips : null),
      };
    };
    const described = loops.map(rowOf);
    this.lines = rows.map((text) => element("div", {}, text));
    this.listing.replaceChildren(...this.lines);
    const depths = rows.map(() => 0);
    for (const loop of described) {
      loop.rows.forEach((row) => this.lines[row].style.setProperty("--depth", ++depths[row]));
      this.lines[loop.first].before((loop.heading = element("div", { className: "loop" }, describeLoop(loop))));
    }
    const costliest = described.toSorted((a, b) => b.cycles - a.cycles);
    this.table.show(costliest);
    const isInnermost = (loop) => described.every((other) => other === loop || !loop.rows.includes(other.first));
    this.goTo(costliest.find((loop) => loop.thread === "worker" && isInnermost(loop)));
  }

  goTo(loop) {
    const own = new Set(loop?.rows);
    this.lines.forEach((line, row) => line.classList.toggle("within", own.has(row)));
    this.listing.scrollTop = loop ? loop.heading.offsetTop - 60 : 0;
  }
}

function describeLoop({ number, cyclesATrip, trips, cycles, share }) {
  const facts = cyclesATrip === null ? [] : [`${whole(cyclesATrip)} cycles a trip`];
  if (trips === 0) facts.push("not run in this call");
  if (trips) facts.push(counted(trips, "trip"), `${whole(cycles)} cycles in all`, `${tenths(share)} of the call`);
  return `// loop ${number}${facts.length ? ": " : ""}${facts.join(", ")}`;
}
