//! The product's workers, which stream their rows past one panel of weights.
//!
//! The workers keep these from one panel to the next:
//!
//! | register | holds |
//! | --- | --- |
//! | `$m0:1` | a tall worker's packed pointers |
//! | `$m2`, `$m6` | the input of the last panel that was not resumed, and of the column's first |
//! | `$m3` | the sums of this column |
//! | `$m4` | the worker's rows, less [`UNROLLED`] |
//! | `$m5`, `$m11` | the input's stride in depth, and the sums' in columns |
//! | `$m7`, `$m9` | a tall worker's [`ProductShare::Onward`] and [`ProductShare::Back`]; else `$m9` is its second row's sums |
//! | `$m8`, `$m10` | the code for a panel, and for a column's first |

use super::panel::Panel;
use super::{LONGEST_PACED_STEP, paced_steps};
use ipu_isa::convention::ProductWord;
use ipu_isa::{AmpFlags, Op, amp_columns, amp_unit};
use strum::VariantArray;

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
    /// In their place, where some worker has more than [`most_resumed_rows`].
    Long,
}

/// The words that follow every [`ProductWord`] in the table. There is one of each for every worker.
/// One more follows them all: the step from the sums of a batch's last column to the next batch's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum ProductShare {
    /// Its rows, less [`UNROLLED`].
    Rows,
    /// Where its input starts: a panel sooner, if the first adds to the sums.
    Input,
    /// Where its sums start.
    Sums,
    /// The step from its last word of input to its first in the next panel.
    Onward,
    /// As [`strides_back`] gives it.
    Back,
}

/// A paced access can step back over no more.
pub fn most_resumed_rows(op: Op) -> usize {
    (LONGEST_PACED_STEP + 1) / AmpFlags::STAND_INS.phases(op).len()
}

/// The strides that take a worker from its last word of sums to its first, or as far as they can.
pub fn strides_back(op: Op, rows: usize) -> u32 {
    let words = rows.min(most_resumed_rows(op)) * AmpFlags::STAND_INS.phases(op).len();
    paced_steps(0, (1 - words as i32) as u32)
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
    entries: [[u64; UNROLLED + 1]; 6],
    /// By the rows: a column's first panel, the same if it adds to the sums, and a later one.
    panels: [[u64; 3]; UNROLLED + 1],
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
            let kind = UNROLLED.min(rows as usize);
            let panel = match entry {
                ProductEntry::Depth | ProductEntry::Tall => 2,
                ProductEntry::Long => 1,
                _ => usize::from(continues != 0),
            };
            let repeated = (rows - kind as u64) * self.phases;
            self.entries[entry as usize][kind] + self.panels[kind][panel] + repeated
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
    let label = |panel: &str, rows: usize| format!(".L{vertex}.{panel}{rows}");
    let mut code = Lines { text: "    .worker\n".into(), turns: 0 };
    let after_words = |shares: usize| ProductWord::COUNT + shares * workers;
    let own = |register: u8, word: ProductShare| {
        format!("ld32 $m{register}, $mvertex_base, $m0, {}", after_words(word as usize))
    };
    let first = code.add(
        &format!("{vertex}.first"),
        &lines! {
            "get $m0, $WSR";
            "and $m0, $m0, {}", workers.next_power_of_two().max(8) - 1;
            "shl $m0, $m0, 2";
            "{}", own(4, ProductShare::Rows);
            "{}", own(6, ProductShare::Input);
            "{}", own(3, ProductShare::Sums);
            "{}", load(5, stride(1, 2));
            "{}", load(11, stride(0, 1));
            "{}", load(1, ProductWord::Continues);
            "brneg $m4, .L{vertex}.few";
        },
    );
    let begin = lines! { "mov $m2, $m6"; "br $m10"; };
    let choice = |code: &mut Lines, rows: usize| {
        let steps = [own(7, ProductShare::Onward), own(9, ProductShare::Back)];
        let mut choose = lines! {
            "setzi $m8, {}", label("add", rows);
            "setzi $m10, {}", label("set", rows);
            "movz $m10, $m1, $m8";
        };
        choose.extend((rows > 1).then(|| format!("setzi $m8, {}", label("again", rows))));
        choose.extend(steps.into_iter().filter(|_| rows == UNROLLED));
        code.add(&label("rows", rows), &[choose, begin.clone()].concat())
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
    let column = [lines! { "add $m3, $m3, $m11"; }, begin.clone()].concat();
    let column = code.add(&format!("{vertex}.column"), &column);
    let depth = code.add(&format!("{vertex}.depth"), &lines! { "br $m8"; });
    let advance = lines! {
        "{}", load(0, stride(1, 0));
        "add $m6, $m6, $m0";
        "ld32 $m0, $mvertex_base, {}", after_words(ProductShare::VARIANTS.len());
        "add $m3, $m3, $m0";
    };
    let batch = code.add(&format!("{vertex}.batch"), &[advance, begin].concat());
    let panels = std::array::from_fn(|rows| {
        panels(&mut code, Panel { op, phases, adds: true, rows }, vertex, &|it| label(it, rows))
    });
    let later = [batch, column, depth, 0, 0].map(|turns| [turns; UNROLLED + 1]);
    let entries = std::array::from_fn(|entry| entry.checked_sub(1).map_or(firsts, |it| later[it]));
    (code.text, ProductTurns { entries, panels, phases: phases as u64 })
}

/// Writes the code for so many rows, and gives its turns as [`ProductTurns::panels`] has them.
fn panels(code: &mut Lines, add: Panel, vertex: &str, label: &dyn Fn(&str) -> String) -> [u64; 3] {
    let set = Panel { adds: false, ..add };
    let second_row = |register: u8| lines! { "add $m{register}, $m3, {}", 8 * add.phases; };
    let kept = if add.rows == 2 { second_row(9) } else { Vec::new() };
    let set = code.add(&label("set"), &[kept.clone(), set.start(), set.rest()].concat());
    if add.rows < UNROLLED {
        let kept = code.add(&label("add"), &kept);
        let again = code.add(&label("again"), &[add.start(), add.rest()].concat());
        return [set, kept + again, again];
    }
    code.add(&format!("{vertex}.long"), &[]);
    let filled = lines! { "bri {}", label("filled"); };
    let fill = code.add(&label("add"), &[second_row(1), add.start(), filled].concat());
    code.add(&format!("{vertex}.tall"), &[]);
    let resume = code.add(&label("again"), &add.resume());
    let rest = code.add(&label("filled"), &add.rest());
    [set, fill + rest, resume + rest]
}
