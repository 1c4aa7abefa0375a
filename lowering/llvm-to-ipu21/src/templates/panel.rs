//! One worker's part of one panel of a product, on the registers that [`super::product`] lists.
//!
//! The matrix unit takes a row in a round of phases. A row's partial sums go in during the round
//! before, and its sums come out in the round after. Nothing is loaded that is not an operand's.
//!
//! A worker with [`UNROLLED`] rows or more is *tall*. As its last sums come out, it puts its first
//! row's back in, and steps its pointers back. So the next panel starts with no round to fill the unit.

use super::product::UNROLLED;
use ipu_isa::convention::FLAGS_WORD;
use ipu_isa::{AmpFlags, Op, csr};

/// A paced access steps by one word, or by a field of its register of strides. The first is zero.
const HOLD: usize = 1;
const BACK: usize = 2;

/// Its *beats* count the phases from the first partial sums on.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub op: Op,
    pub phases: usize,
    /// Whether there are partial sums to load.
    pub adds: bool,
    pub rows: usize,
}

impl Panel {
    /// Up to the first beat with an input.
    pub fn start(self) -> Vec<String> {
        let (phases, sums) = (self.phases, if self.is_tall() { "$m3" } else { "$mzero" });
        let (constant, clear) =
            (format!("setzi $a4, {}", csr::FP_CLR_ACCUMULATORS), "uput $FP_CLR, $a4");
        let first_paced = 8 * self.input_word(2 * phases + self.lag() + 1);
        match (self.rows, self.adds) {
            (0, _) => Vec::new(),
            // The sums that are in the unit by now are never stored.
            (_, true) => {
                let fill = (0..phases).map(|beat| self.beat(beat));
                ["ld128 $a0:3, $m3, 0".into()].into_iter().chain(fill).collect()
            }
            (_, false) => vec![
                format!("{{ add $m0, $m2, {first_paced}; {constant} }}"),
                format!("{{ tapack $m0:1, $m0, {sums}, $m3; {clear} }}"),
                "ld64 $a0:1, $m2, 0".into(),
            ],
        }
    }

    /// In its place, after a tall worker's last panel.
    pub fn resume(self) -> Vec<String> {
        ["add $m0, $m0, $m7".into()].into_iter().chain(self.accesses(self.phases - 1)).collect()
    }

    /// From there to the exit.
    pub fn rest(self) -> Vec<String> {
        let Self { phases, rows, .. } = self;
        let (mut lines, flags) = (Vec::new(), format!("$mworker_base, {FLAGS_WORD}"));
        let end = if rows == 0 { 0 } else { self.end() };
        for beat in phases..end {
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

    fn end(self) -> usize {
        self.phases * (self.rows + 2) + self.lag()
    }

    fn is_tall(self) -> bool {
        self.rows >= UNROLLED
    }

    fn can_overflow(self) -> bool {
        matches!(self.op, Op::F16v4hihov4amp | Op::F8v8hihov4amp)
    }

    /// From a result to its store. With 2, that and the load of partial sums hit different banks.
    fn lag(self) -> usize {
        1 + usize::from(self.adds || self.is_tall())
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

    /// Whether it takes the first row's sums, for the next panel.
    fn refills(self, beat: usize) -> bool {
        self.is_tall() && beat / self.phases == self.rows + 1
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
        let partials = match self.has_partials(beat) || self.refills(beat) {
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
            let second_row = ["$m3", "$m3", "$m9", "$m1"][self.rows];
            return match beat {
                0 => Some("add $m2, $m2, $m5".into()),
                2 => Some(format!("tapack $m0:1, $m2, {second_row}, $m3")),
                _ => next.is_multiple_of(2).then(|| format!("ld128 $a0:3, $m3, {}", next / 2)),
            };
        }
        let (strides, after_last) = if self.is_tall() { ("$m9", BACK) } else { ("$mzero", HOLD) };
        let holds_input =
            self.input_word(next) == self.input_word(next + 1) || !self.has_input(next + 1);
        let input = if holds_input { HOLD } else { 0 };
        let goes_on = self.has_partials(next + 1) || self.refills(next);
        let both = input | if goes_on { 0 } else { after_last << 2 };
        let (stores, pointers) =
            (beat >= 2 * self.phases + self.lag(), format!("$m0:1+=, {strides}"));
        Some(match (self.has_input(next), stores) {
            (_, true) if self.has_partials(next) || self.refills(next) => {
                format!("ld2xst64pace $a0:3, {result}, {pointers}, {both}")
            }
            (true, true) => format!("ldst64pace $a0:1, {result}, {pointers}, {input}"),
            (true, false) if self.adds => format!("ld2x64pace $a0:1, $a2:3, {pointers}, {both}"),
            (true, false) => format!("ld64 $a0:1, $m2, {}", self.input_word(next)),
            (false, true) if next == self.end() => {
                format!("st64pace {result}, {pointers}, {after_last}")
            }
            (false, true) => format!("st64pace {result}, {pointers}, 0"),
            (false, false) => return None,
        })
    }
}
