//! The reference page, generated from the table.

use crate::csr::{self, Space};
use crate::pseudo::PSEUDO_INSTRUCTIONS;
use crate::table::GROUPS;
use crate::{Form, Role, Slot};
use itertools::Itertools;

const INTRODUCTION: &str = "\
Every IPU21 instruction that the [assembler](../assembly.md) knows.
The first row of `add` reads: `add $m0, $m1, $m2` is the word
0x44000001 with 0 in bits 7:4, 1 in bits 23:20 and 2 in bits 15:12.

| Operand | Is |
| --- | --- |
| `m`, `a` | an integer or a float register |
| `m:m`, `a:a`, `a:::a` | a pair from an even register, or a quad from a multiple of four |
| `a:B`, `a:BL`, `a:BU` | a register's f32, lower f16 or upper f16, in every lane |
| `u12`, `s16` | an unsigned or a signed number of so many bits |
| `address`, `csr`, `flags` | a byte address of code, a control register, or a `TAMP_` name |

In a summary x and y are the sources, and x0 is the lowest lane of x. Fields are listed in the order of
the operands, each from its high bits to its low ones: **bold** is written, and *italic* is read and written.
Unless its notes say otherwise, a form runs in the main lane of any thread, takes one turn, and may stand in
a bundle and in the body of `rpt`. Only a worker has an aux lane.

A load or store reaches base + delta + offset × its size. A `step` form reaches base + delta, and then
adds step × its size to delta.
";

/// The whole instruction set, as Markdown.
pub fn reference_page() -> String {
    let mut page = INTRODUCTION.to_string();
    for (title, ops) in GROUPS {
        let rows = ops.iter().flat_map(|op| op.forms().iter().enumerate()).map(|(index, form)| {
            [
                format!("`{} {}`", form.op, form.signature()),
                if index == 0 { form.op.summary().replace('*', "×") } else { String::new() },
                format!("{:08x}", form.bits),
                form.slots.iter().map(field).join(", "),
                notes(form),
            ]
        });
        page += &section(title, ["Form", "Summary", "Word", "Fields", "Notes"], rows);
    }
    let rows = PSEUDO_INSTRUCTIONS.iter().map(|&(name, meaning)| [name.into(), meaning.into()]);
    page += &section("Pseudo-instructions", ["Written", "Means"], rows);
    let rows = csr::ALL.iter().map(|register| {
        let space = match register.space {
            Space::Common => "`get`, `put`",
            Space::Supervisor => "supervisor's `get`, `put`",
            Space::Worker => "worker's `get`, `put`",
            Space::Float => "`uget`, `uput`",
        };
        let (name, index) = (format!("`${}`", register.name), format!("{:#04x}", register.index));
        [name, index, space.into(), register.summary.into()]
    });
    page + &section("Control registers", ["Name", "Index", "Reached by", "Holds"], rows)
}

fn section<const N: usize>(
    title: &str,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let lines = [headings.join(" | "), ["---"; N].join(" | ")].into_iter();
    let mut lines =
        lines.chain(rows.map(|row| row.join(" | "))).map(|line| format!("| {line} |\n"));
    format!("\n## {title}\n\n{}", lines.join(""))
}

fn field(slot: &Slot) -> String {
    let mut runs = slot.field.iter().rev().map(|(low, width)| format!("{}:{low}", low + width - 1));
    let mark = match slot.role {
        Role::Read => "",
        Role::Update => "*",
        Role::Write => "**",
    };
    format!("{mark}{}{mark}", runs.join(" "))
}

fn notes(form: &Form) -> String {
    let aux = form.lane == crate::Lane::Aux;
    [
        aux.then(|| "aux".to_string()),
        form.thread.filter(|_| !aux).map(|thread| thread.to_string()),
        (form.turns > 1).then(|| format!("{} turns", form.turns)),
        (!form.pairs).then(|| "no bundle".to_string()),
        (form.pairs && !form.repeats).then(|| "no `rpt`".to_string()),
        (form.words() > 1).then(|| "two words, at a multiple of 8".to_string()),
    ]
    .into_iter()
    .flatten()
    .join(", ")
}
