//! The product's workers, which stream their rows past one panel of weights.
//!
//! The matrix unit takes a row in a round of phases. A row's partial sums go in during the round
//! before, and its sums come out in the round after. Nothing is loaded that is not an operand's.
//!
//! The workers keep these from one panel to the next:
//!
//! | register | holds |
//! | --- | --- |
//! | `$m2`, `$m6` | the input of this panel, and of the column's first |
//! | `$m3`, `$m9`, `$m7` | the sums of this column, of its second row, and of the batch's first column |
//! | `$m4` | the worker's rows, less [`UNROLLED`] |
//! | `$m5`, `$m11` | the input's stride in depth, and the sums' in columns |
//! | `$m8`, `$m10` | the code for a panel, and for a column's first |

use ipu_isa::convention::{FLAGS_WORD, ProductWord};
use ipu_isa::{AmpFlags, Op, amp_columns, amp_unit, csr};

/// A worker with fewer rows has no loop.
pub const UNROLLED: usize = 3;
const PREFIX: &str = "ipu.product.";

/// Where the workers start, by the outermost loop that has advanced since the last panel.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum ProductEntry {
    /// There was no last panel.
    First,
    /// Other sums, from other inputs.
    Batch,
    /// Other sums, from the same inputs.
    Column,
    /// The same sums.
    Depth,
    /// That, a turn sooner, where every worker has [`UNROLLED`] rows or more.
    Tall,
}

/// The words that follow every [`ProductWord`] in the table. There is one of each for every worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum ProductShare {
    /// Its rows, less [`UNROLLED`].
    Rows,
    /// Where its input starts: a panel sooner, if the first adds to the sums.
    Input,
    /// Where its sums start.
    Sums,
}

/// The function that a supervisor starts its workers on, for products by this instruction.
/// Its table must begin with every [`ProductWord`] and [`ProductShare`].
pub fn product_worker_name(op: Op, entry: ProductEntry) -> String {
    format!("{PREFIX}{op}.{entry}")
}

/// The function, `void()`, that loads a panel from the address in `$CCCSLOAD`.
pub fn load_weights_name(op: Op, is_interleaved: bool) -> String {
    format!("{PREFIX}{op}.{}", if is_interleaved { "load128" } else { "load64" })
}

/// The instruction in one of those names, and what follows it.
pub(crate) fn parse_name(name: &str) -> Option<(Op, &str)> {
    let (op, rest) = name.strip_prefix(PREFIX)?.split_once('.')?;
    Some((op.parse().ok()?, rest))
}

pub(super) fn load_weights(op: Op, is_interleaved: bool) -> Vec<String> {
    let places =
        (0..amp_columns(op)).flat_map(|column| (0..4).map(move |it| 4 * amp_unit(op, column) + it));
    match is_interleaved {
        true => places.step_by(2).map(|place| format!("ld128putcs {place}")).collect(),
        false => places.map(|place| format!("ld64putcs {place}")).collect(),
    }
}

/// The turns of each piece of the workers' code, counted from its lines.
pub(crate) struct ProductTurns {
    /// By entry, and for the first by the rows up to [`UNROLLED`].
    entries: [[u64; UNROLLED + 1]; 5],
    /// By whether it adds to the sums, and by the rows.
    panels: [[u64; UNROLLED + 1]; 2],
    phases: u64,
}

impl ProductTurns {
    /// Gives the turns of a worker, from its number.
    pub fn of_workers(
        &self,
        entry: ProductEntry,
        table: &dyn Fn(usize) -> u32,
    ) -> impl FnMut(u64) -> u64 {
        let words = [ProductWord::RowsEach, ProductWord::RowsOver, ProductWord::Continues];
        let [each, over, continues] = words.map(|word| u64::from(table(word.place())));
        move |worker| {
            let rows = each + u64::from(worker < over);
            let (kind, adds) = (
                UNROLLED.min(rows as usize),
                continues != 0 || matches!(entry, ProductEntry::Depth | ProductEntry::Tall),
            );
            let repeated = (rows - kind as u64) * self.phases;
            self.entries[entry as usize][kind] + self.panels[usize::from(adds)][kind] + repeated
        }
    }
}

/// Assembly, and the turns of running straight through it.
#[derive(Default)]
struct Lines {
    text: String,
    turns: u64,
}

impl Lines {
    /// Gives the turns that it adds.
    fn add(&mut self, label: &str, lines: &[String]) -> u64 {
        let before = self.turns;
        self.text += &format!("{label}:\n");
        for line in lines {
            self.text += &format!("    {line}\n");
            self.turns += u64::from(!line.starts_with(' '));
        }
        self.turns - before
    }
}

macro_rules! lines {
    ($($line:literal $(, $argument:expr)*;)*) => { Vec::from([$(format!($line $(, $argument)*)),*]) };
}

/// The code of all its entries, which are named after the vertex.
pub(crate) fn product_workers(op: Op, vertex: &str, workers: usize) -> (String, ProductTurns) {
    let phases = AmpFlags::STAND_INS.phases(op).len();
    let load = |register: u8, word: ProductWord| {
        format!("ld32 $m{register}, $mvertex_base, {}", word.place())
    };
    let stride = |operand, level| ProductWord::Stride { operand, level };
    let panel_label =
        |adds: bool, rows: usize| format!(".L{vertex}.{}{rows}", if adds { "add" } else { "set" });
    let choose = |rows: usize| {
        lines! {
            "setzi $m8, {}", panel_label(true, rows);
            "setzi $m10, {}", panel_label(false, rows);
            "movz $m10, $m9, $m8";
        }
    };
    let mut code = Lines { text: "    .worker\n".into(), turns: 0 };
    let own = |register: u8, word: ProductShare| {
        let place = ProductWord::all().count() + word as usize * workers;
        format!("ld32 $m{register}, $mvertex_base, $m0, {place}")
    };
    let first = code.add(
        &format!("{vertex}.first"),
        &lines! {
            "get $m0, $WSR";
            "and $m0, $m0, {}", workers.next_power_of_two().max(8) - 1;
            "shl $m0, $m0, 2";
            "{}", own(4, ProductShare::Rows);
            "{}", own(6, ProductShare::Input);
            "{}", own(7, ProductShare::Sums);
            "{}", load(5, stride(1, 2));
            "{}", load(11, stride(0, 1));
            "{}", load(9, ProductWord::Continues);
            "brneg $m4, .L{vertex}.few";
        },
    );
    let begin = |sums: &str| {
        lines! {
            "{sums}";
            "add $m9, $m3, {}", 8 * phases;
            "mov $m2, $m6";
            "br $m10";
        }
    };
    let start = begin("mov $m3, $m7");
    let choice = |code: &mut Lines, rows: usize| {
        code.add(&format!(".L{vertex}.rows{rows}"), &[choose(rows), start.clone()].concat())
    };
    let many = choice(&mut code, UNROLLED);
    let tests = lines! {
        "add $m4, $m4, {}", UNROLLED - 1;
        "brz $m4, .L{vertex}.rows1";
        "brneg $m4, .L{vertex}.rows0";
    };
    let tests = code.add(&format!(".L{vertex}.few"), &tests);
    let [two, one, none] = [2, 1, 0].map(|rows| tests + choice(&mut code, rows));
    let firsts = [none, one - 1, two, many].map(|turns| first + turns);
    let column = code.add(&format!("{vertex}.column"), &begin("add $m3, $m3, $m11"));
    let depth = code.add(&format!("{vertex}.depth"), &lines! { "br $m8"; });
    let advance = lines! {
        "{}", load(0, stride(1, 0));
        "add $m6, $m6, $m0";
        "{}", load(0, stride(0, 0));
        "add $m7, $m7, $m0";
    };
    let batch = code.add(&format!("{vertex}.batch"), &[advance, start].concat());
    let panels = [false, true].map(|adds| {
        std::array::from_fn(|rows| {
            if adds && rows == UNROLLED {
                code.add(&format!("{vertex}.tall"), &[]);
            }
            code.add(&panel_label(adds, rows), &Panel { op, phases, adds, rows }.lines())
        })
    });
    let later = [batch, column, depth, 0].map(|turns| [turns; UNROLLED + 1]);
    let entries = [firsts, later[0], later[1], later[2], later[3]];
    (code.text, ProductTurns { entries, panels, phases: phases as u64 })
}

/// One worker's part of one panel. Its *beats* count the phases from the first partial sums on.
#[derive(Clone, Copy)]
struct Panel {
    op: Op,
    phases: usize,
    /// Whether there are partial sums to load.
    adds: bool,
    rows: usize,
}

impl Panel {
    fn lines(self) -> Vec<String> {
        let Self { phases, rows, .. } = self;
        if rows == 0 {
            return lines! { "exitz $mzero"; };
        }
        let (constant, clear) =
            (format!("setzi $a4, {}", csr::FP_CLR_ACCUMULATORS), "uput $FP_CLR, $a4");
        let flags = format!("$mworker_base, {FLAGS_WORD}");
        let mut lines = match self.adds {
            // The sums that are in the unit by now are never stored.
            true => lines! { "ld128 $a0:3, $m3, 0"; },
            false => lines! {
                "{{ add $m0, $m2, {}; {constant} }}", 8 * self.input_word(2 * phases + 2);
                "{{ tapack $m0:1, $m0, $mzero, $m3; {clear} }}";
                "ld64 $a0:1, $m2, 0";
            },
        };
        for beat in if self.adds { 0 } else { phases }..phases * (rows + 2) + self.lag() {
            if rows == UNROLLED && beat == 2 * phases + 2 {
                let endless = Self { rows: usize::from(u16::MAX), ..self };
                lines.push(format!(
                    "{{ rpt $m4, {}; fnop }} // loop: {phases} bundles, {phases} turns a row",
                    phases - 1
                ));
                lines.extend((beat..beat + phases).map(|beat| format!("  {}", endless.beat(beat))));
            }
            if beat == phases * (rows + 2) && self.can_overflow() {
                lines.push(format!("{{ ld32 $a1, {flags}; uget $a0, $FP_STS }}"));
                lines.push(format!("{{ {}; or $a0, $a0, $a1 }}", self.beat(beat)));
                lines.push(format!("st32 $a0, {flags}"));
            } else {
                lines.push(self.beat(beat));
            }
        }
        lines.push("exitz $mzero".into());
        lines
    }

    fn can_overflow(self) -> bool {
        matches!(self.op, Op::F16v4hihov4amp | Op::F8v8hihov4amp)
    }

    /// From a result to its store. With 2, that and the load of partial sums hit different banks.
    fn lag(self) -> usize {
        1 + usize::from(self.adds)
    }

    /// An f32 row has two phases for each 64 bits.
    fn input_word(self, beat: usize) -> usize {
        (beat - self.phases) * 4 / self.phases
    }

    fn has_input(self, beat: usize) -> bool {
        (self.phases..self.phases * (self.rows + 1)).contains(&beat)
    }

    fn has_partials(self, beat: usize) -> bool {
        self.adds && beat < self.phases * self.rows
    }

    fn result(self, beat: usize) -> &'static str {
        ["$a4:5", "$a6:7"][beat % self.lag()]
    }

    fn beat(self, beat: usize) -> String {
        let aux = (beat < self.phases * (self.rows + 2)).then(|| self.phase(beat));
        match (self.accesses(beat), aux) {
            (Some(main), Some(aux)) => format!("{{ {main}; {aux} }}"),
            (main, aux) => main.or(aux).expect("every beat does something"),
        }
    }

    fn phase(self, beat: usize) -> String {
        let input = match (self.op == Op::F32sisov2amp, self.has_input(beat)) {
            (true, true) => ["$a0", "$a1"][beat % 2],
            (true, false) => "$azero",
            (false, true) => "$a0:1",
            (false, false) => "$azeros",
        };
        let partials = match self.has_partials(beat) {
            false => "$azeros",
            true if beat < self.phases && beat.is_multiple_of(2) => "$a0:1",
            true => "$a2:3",
        };
        let flags = AmpFlags::phase_name(self.op, beat % self.phases);
        format!("{} {}, {input}, {partials}, {flags}", self.op, self.result(beat))
    }

    /// The loads for the next beat, and the store of an earlier one's result.
    fn accesses(self, beat: usize) -> Option<String> {
        let (next, result) = (beat + 1, self.result(beat));
        if next < self.phases {
            let second_row = if self.rows > 1 { "$m9" } else { "$m3" };
            return match beat {
                0 => Some("add $m2, $m2, $m5".into()),
                2 => Some(format!("tapack $m0:1, $m2, {second_row}, $m3")),
                _ => next.is_multiple_of(2).then(|| format!("ld128 $a0:3, $m3, {}", next / 2)),
            };
        }
        // Code 1 steps by a field of `$mzero`, and so holds a pointer where it is.
        let holds_input = usize::from(self.input_word(next) == self.input_word(next + 1));
        let codes = holds_input | usize::from(!self.has_partials(next + 1)) << 2;
        let stores = beat >= 2 * self.phases + self.lag();
        Some(match (self.has_input(next), stores) {
            (true, true) if self.has_partials(next) => {
                format!("ld2xst64pace $a0:3, {result}, $m0:1+=, $mzero, {codes}")
            }
            (true, true) => format!("ldst64pace $a0:1, {result}, $m0:1+=, $mzero, {holds_input}"),
            (true, false) if self.adds => {
                format!("ld2x64pace $a0:1, $a2:3, $m0:1+=, $mzero, {codes}")
            }
            (true, false) => format!("ld64 $a0:1, $m2, {}", self.input_word(next)),
            (false, true) => format!("st64pace {result}, $m0:1+=, $mzero, 0"),
            (false, false) => return None,
        })
    }
}
