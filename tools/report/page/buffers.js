// The buffers that are live on one tile at one step.

class Buffers {
  constructor(data) {
    const columns = [
      textColumn("buffer", "name"),
      numberColumn("size", "bytes", "bytes"),
      shareColumn("share", "share", "of live bytes"),
      textColumn("role", "role"),
      numberColumn("address", "start", "", hex),
      textColumn("live", "when"),
      textColumn("type and layout", "detail"),
    ];
    const onChoose = ({ key, name, bytes, id }) => {
      selection.toggle({ key, label: `buffer ${name}: ${whole(bytes)} bytes`, block: id });
      if (selection.current) find("#tile").scrollIntoView({ block: "nearest" });
    };
    const sum = (rows) => `: ${whole(sumOf(rows, (row) => row.bytes))} bytes`;
    Object.assign(this, { steps: data.memory.steps, table: new Table(find("#buffers"), columns, { onChoose, sum }) });
  }

  show(tile, step, blocks) {
    const { steps } = this;
    const live = blocks.filter((block) => lifeAt(block, step)).sort((a, b) => b.bytes - a.bytes);
    const all = sumOf(live, (block) => block.bytes);
    const rowOf = (block) => {
      const { name, start, end } = lifeAt(block, step);
      const isAlways = end - start === steps.length;
      return {
        ...block,
        key: `buffer ${block.id}`,
        name: name ?? block.name,
        share: shareOf(block.bytes, all),
        role: block.hasNoRoom ? `${block.role}, no room` : block.role,
        when: isAlways ? "throughout" : `${nameStep(steps[start])} to ${nameStep(steps[end - 1])}`,
        isAlarming: block.hasNoRoom,
      };
    };
    find("#buffers h2").textContent = `Live on tile ${tile} at ${nameStep(steps[step])}`;
    find("#buffers .note").textContent = `${whole(all)} bytes in ${counted(live.length, "buffer")}`;
    this.table.show(live.map(rowOf));
  }
}
