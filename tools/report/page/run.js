// When each tile is in each phase.

class Run {
  constructor({ tiles, timeline, summary }) {
    Object.assign(this, timeline, { tiles, span: summary.cycles });
    this.allEnds = new Float64Array(tiles * this.phases.length);
    /** When the last tile has got through each phase. */
    this.finishes = new Float64Array(this.phases.length);
    for (let tile = 0; tile < tiles; tile++) {
      const ends = this.ends(tile);
      let clock = 0;
      this.phases.forEach((phase, index) => {
        ends[index] = clock = (phase.barrier ?? clock) + this.cycles(index, tile);
        if (clock > this.finishes[index]) this.finishes[index] = clock;
      });
    }
  }

  ends(tile) {
    return this.allEnds.subarray(tile * this.phases.length, (tile + 1) * this.phases.length);
  }

  cycles(phase, tile) {
    const row = this.rows[this.phases[phase].row];
    return tile < row.length ? row[tile] : 0;
  }

  /** The first phase that `tile` has not finished by `cycle`. */
  phaseAt(tile, cycle) {
    const ends = this.ends(tile);
    return search(ends.length, (phase) => ends[phase] > cycle);
  }

  describeShare(cycles) {
    return `${whole(cycles)} simulated cycles, ${percent(cycles, this.span)} of the run`;
  }

  describeRows(rows) {
    return `: ${percent(sumOf(rows, (row) => row.cycles), this.span)} of the run`;
  }
}
