//! The instructions of the aux lane.

use crate::Problem;
use crate::amp::{Weights, f8_format};
use crate::decode::{Decoded, SPARE};
use crate::fault::Stop;
use crate::numbers::{F8_143, F8_152, F16, Format, ones_if, scale_factor, settled};
use crate::overflow::{Halves, Saturation};
use crate::threads::{Threads, Word, keep_whole, lanes, members};
use ipu_isa::{Op, csr};
use std::sync::OnceLock;

type Pair<const N: usize> = [Word<N>; 2];

/// Of a NaN and a number, these give the number.
#[inline(always)]
fn larger(x: f32, y: f32) -> f32 {
    if x > y || y.is_nan() { x } else { y }
}

#[inline(always)]
fn smaller(x: f32, y: f32) -> f32 {
    if x < y || y.is_nan() { x } else { y }
}

#[inline(always)]
fn narrow(x: f32) -> u32 {
    F16.narrow(x)
}

/// One loop over every lane of both words, which fills the host's widest registers.
#[inline(always)]
fn both_words<const N: usize>(x: &Pair<N>, y: &Pair<N>, each: impl Fn(u32, u32) -> u32) -> Pair<N> {
    let mut result = [[0; N]; 2];
    for lane in 0..2 * N {
        result.as_flattened_mut()[lane] = each(x.as_flattened()[lane], y.as_flattened()[lane]);
    }
    result
}

#[inline(always)]
fn clamp_half(half: Format, x: u32, bounds: u32) -> u32 {
    narrow(smaller(larger(half.widen(x), half.widen(bounds)), half.widen(bounds >> 16)))
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-x))
}

/// The result for every f16, if the instruction is a function of one. A pole counts as an overflow.
#[inline]
pub(crate) fn table_of(op: Op) -> Option<&'static [u16; 1 << 16]> {
    static TABLES: [OnceLock<Box<[u16; 1 << 16]>>; 6] = [const { OnceLock::new() }; _];
    let (place, function): (_, fn(f32) -> f32) = match op {
        Op::F16v2exp => (0, libm::expf),
        Op::F16v2exp2 => (1, libm::exp2f),
        Op::F16v2ln => (2, libm::logf),
        Op::F16v2log2 => (3, libm::log2f),
        Op::F16v2tanh => (4, libm::tanhf),
        Op::F16v2sigm => (5, sigmoid),
        _ => return None,
    };
    let value = |bits| narrow(function(Halves::Ieee.format().widen(bits as u32))) as u16;
    Some(TABLES[place].get_or_init(|| Box::new(std::array::from_fn(value))))
}

#[inline(always)]
fn halves<const N: usize>(half: Format, word: Word<N>) -> [[f32; N]; 2] {
    [
        lanes(
            #[inline(always)]
            |n| half.widen(word[n]),
        ),
        lanes(
            #[inline(always)]
            |n| half.widen(word[n] >> 16),
        ),
    ]
}

#[inline(always)]
fn from_halves<const N: usize>(kind: Halves, [low, high]: [[f32; N]; 2]) -> Word<N> {
    lanes(
        #[inline(always)]
        |n| narrow(kind.admit(low[n])) | narrow(kind.admit(high[n])) << 16,
    )
}

#[inline(always)]
fn floats<const N: usize>(word: Word<N>) -> [f32; N] {
    lanes(|n| f32::from_bits(word[n]))
}

#[inline(always)]
fn bits_of<const N: usize>(values: [f32; N]) -> Word<N> {
    lanes(|n| values[n].to_bits())
}

#[inline(always)]
fn from_floats<const N: usize>(values: [f32; N]) -> Word<N> {
    lanes(|n| settled(values[n]))
}

impl<const N: usize> Threads<N> {
    /// Leaves the result in [`Threads::staged`].
    #[inline(always)]
    pub fn compute(&mut self, it: &Decoded, weights: &mut Weights) -> Result<(), Stop> {
        use Op::*;
        // It is most of a sum's loop, and has no other operand.
        if it.op == F16v4acc {
            self.add_halves(0, it.fields[0].value);
            return Ok(());
        }
        let [mut x, mut y] = [[[0; N]; 2]; 2];
        self.read_pair(it.fields[1], &mut x);
        self.read_pair(it.fields[2], &mut y);
        let (x, y) = (&x, &y);
        let (kind, half) = (self.halves, self.halves.format());
        macro_rules! words {
            (|$word:ident| $value:expr) => {{
                let mut result = [[0; N]; 2];
                for $word in 0..2 {
                    result[$word] = $value;
                }
                self.stage(result)
            }};
        }
        macro_rules! of_f32 {
            ($finish:expr, |$x:ident, $y:pat_param| $value:expr) => {
                self.stage(both_words(
                    x,
                    y,
                    #[inline(always)]
                    |x, y| {
                        let ($x, $y) = (f32::from_bits(x), f32::from_bits(y));
                        $finish($value)
                    },
                ))
            };
        }
        macro_rules! of_f16 {
            ($finish:expr, |$x:ident, $y:ident| $value:expr) => {
                self.stage(both_words(
                    x,
                    y,
                    #[inline(always)]
                    |x, y| {
                        let (high, low) = ([x >> 16, y >> 16], [x, y]);
                        let ($x, $y) = (half.widen(high[0]), half.widen(high[1]));
                        let high = $finish($value);
                        let ($x, $y) = (half.widen(low[0]), half.widen(low[1]));
                        $finish($value) & 0xffff | high << 16
                    },
                ))
            };
        }
        match it.op {
            F16v2add | F16v4add => of_f16!(narrow, |x, y| x + y),
            F16v2sub | F16v4sub => of_f16!(narrow, |x, y| x - y),
            F16v2mul | F16v4mul => of_f16!(narrow, |x, y| x * y),
            F16v2max | F16v4max => of_f16!(narrow, |x, y| larger(x, y)),
            F16v2min | F16v4min => of_f16!(narrow, |x, y| smaller(x, y)),
            F16v2absadd | F16v4absadd => of_f16!(narrow, |x, y| x.abs() + y.abs()),
            F16v2absmax | F16v4absmax => of_f16!(narrow, |x, y| larger(x.abs(), y.abs())),
            F16v2cmpeq | F16v4cmpeq => of_f16!(ones_if, |x, y| x == y),
            F16v2cmpne | F16v4cmpne => of_f16!(ones_if, |x, y| x != y),
            F16v2cmplt | F16v4cmplt => of_f16!(ones_if, |x, y| x < y),
            F16v2cmple | F16v4cmple => of_f16!(ones_if, |x, y| x <= y),
            F16v2cmpgt | F16v4cmpgt => of_f16!(ones_if, |x, y| x > y),
            F16v2cmpge | F16v4cmpge => of_f16!(ones_if, |x, y| x >= y),
            F16v2clamp | F16v4clamp => self.stage(both_words(
                x,
                y,
                #[inline(always)]
                |x, bounds| clamp_half(half, x, bounds) | clamp_half(half, x >> 16, bounds) << 16,
            )),
            F16v2exp | F16v2exp2 | F16v2ln | F16v2log2 | F16v2tanh | F16v2sigm => {
                let table = table_of(it.op).expect("each of these has one");
                let of = |bits: u32| match kind {
                    Halves::Chip if bits & 0x7fff == 0x7c00 => narrow(f32::NAN),
                    _ => u32::from(table[bits as usize & 0xffff]),
                };
                self.stage([lanes(|n| of(x[0][n]) | of(x[0][n] >> 16) << 16); 2])
            }
            F16v2sum | F16v4sum => words!(|word| {
                let [low, high] = halves(half, x[word]);
                lanes(|n| settled(low[n] + high[n]))
            }),

            F32add | F32v2add => of_f32!(settled, |x, y| x + y),
            F32sub | F32v2sub => of_f32!(settled, |x, y| x - y),
            F32mul | F32v2mul => of_f32!(settled, |x, y| x * y),
            F32div => of_f32!(settled, |x, y| x / y),
            F32max | F32v2max => of_f32!(settled, |x, y| larger(x, y)),
            F32min | F32v2min => of_f32!(settled, |x, y| smaller(x, y)),
            F32absadd | F32v2absadd => of_f32!(settled, |x, y| x.abs() + y.abs()),
            F32absmax | F32v2absmax => of_f32!(settled, |x, y| larger(x.abs(), y.abs())),
            F32cmpeq | F32v2cmpeq => of_f32!(ones_if, |x, y| x == y),
            F32cmpne | F32v2cmpne => of_f32!(ones_if, |x, y| x != y),
            F32cmplt | F32v2cmplt => of_f32!(ones_if, |x, y| x < y),
            F32cmple | F32v2cmple => of_f32!(ones_if, |x, y| x <= y),
            F32cmpgt | F32v2cmpgt => of_f32!(ones_if, |x, y| x > y),
            F32cmpge | F32v2cmpge => of_f32!(ones_if, |x, y| x >= y),
            F32clamp | F32v2clamp => {
                let (least, most) = (floats(y[0]), floats(y[1]));
                words!(|word| {
                    let x = floats(x[word]);
                    lanes(|n| settled(smaller(larger(x[n], least[n]), most[n])))
                })
            }
            F32oox => of_f32!(settled, |x, _| 1.0 / x),
            F32sqrt => of_f32!(settled, |x, _| x.sqrt()),
            F32oorx => self.slowly(it, |x| settled((1.0 / f64::from(x).sqrt()) as f32)),
            F32exp => self.slowly(it, |x| settled(libm::expf(x))),
            F32exp2 => self.slowly(it, |x| settled(libm::exp2f(x))),
            F32ln => self.slowly(it, |x| settled(libm::logf(x))),
            F32log2 => self.slowly(it, |x| settled(libm::log2f(x))),
            F32tanh => self.slowly(it, |x| settled(libm::tanhf(x))),
            F32sigm => self.slowly(it, |x| settled(sigmoid(x))),
            F32int => match it.fields[2].value {
                csr::ROUND_TO_NEAREST => of_f32!(settled, |x, _| x.round_ties_even()),
                csr::ROUND_DOWN => of_f32!(settled, |x, _| x.floor()),
                csr::ROUND_TO_ZERO => of_f32!(settled, |x, _| x.trunc()),
                _ => return Err(self.stop(Problem::NotSimulated(F32int))),
            },

            F32fromi32 => self.stage([lanes(|n| (x[0][n] as i32 as f32).to_bits()); 2]),
            F32fromui32 => self.stage([lanes(|n| (x[0][n] as f32).to_bits()); 2]),
            // What the chip gives out of range is not known, so nothing useful comes out here.
            F32toi32 => self.slowly(it, |x| to_integer(x, i32::MIN.into()..1 << 31)),
            F32toui32 => self.slowly(it, |x| to_integer(x, 0..1 << 32)),
            F16tof32 | F16v2tof32 => {
                let [low, high] = halves(half, x[0]);
                self.stage([from_floats(low), from_floats(high)])
            }
            F32tof16 | F32v2tof16 => {
                self.stage([from_halves(kind, [floats(x[0]), floats(x[1])]); 2])
            }
            F32v4tof16 => {
                let [third, fourth] = self.upper_pair(it, 1);
                let low = from_halves(kind, [floats(x[0]), floats(x[1])]);
                self.stage([low, from_halves(kind, [floats(third), floats(fourth)])])
            }
            F16v2tof8 => {
                let bytes = self.narrow_to_f8(x[0]);
                self.stage([lanes(|n| bytes[n] | bytes[n] << 16); 2])
            }
            F16v8tof8 => {
                let quad = [*x, self.upper_pair(it, 1)];
                words!(|word| {
                    let (low, high) =
                        (self.narrow_to_f8(quad[word][0]), self.narrow_to_f8(quad[word][1]));
                    lanes(|n| low[n] | high[n] << 16)
                })
            }
            F8v2tof16 | F8v4tof16 => words!(|word| lanes(
                #[inline(always)]
                |n| {
                    let bytes = x[0][n] >> (16 * word);
                    self.widen_f8(bytes, n) | self.widen_f8(bytes >> 8, n) << 16
                }
            )),

            And64 => words!(|word| lanes(|n| x[word][n] & y[word][n])),
            Andc64 => words!(|word| lanes(|n| x[word][n] & !y[word][n])),
            Or64 => words!(|word| lanes(|n| x[word][n] | y[word][n])),
            Not64 => words!(|word| lanes(|n| !x[word][n])),
            Roll32 => self.stage([x[1], y[0]]),
            Sort4x32lo => self.stage([x[0], y[0]]),
            Sort4x32hi => self.stage([x[1], y[1]]),

            F16v4hihov4amp | F8v8hihov4amp | F16v4sisoamp | F32sisov2amp => {
                let phase = (it.op, it.fields[3].value as usize);
                self.has_multiplied = true;
                for n in members(self.active()) {
                    let (input, partials) = ([x[0][n], x[1][n]], [y[0][n], y[1][n]]);
                    [self.staged[0][n], self.staged[1][n]] =
                        self.pipelines[n].advance((phase, kind), weights, input, partials);
                }
                if matches!(it.op, F16v4hihov4amp | F8v8hihov4amp) {
                    self.settle_halves(false);
                }
                return Ok(());
            }
            Uget => match it.fields[1].value as u8 {
                csr::FP_STS => self.stage([self.status; 2]),
                csr::FP_CTL => self.stage([self.float_control; 2]),
                csr::TAS => self.stage([self.mix_factors; 2]),
                csr::FP_NFMT => self.stage([self.f8_format; 2]),
                csr::FP_SCL => self.stage([self.f8_scale; 2]),
                other => return Err(self.stop(Problem::Control(other.into()))),
            },
            Uput => return self.set_control(it.fields[0].value as u8, x[0]),
            _ if self.accumulate(it, x, y) => return Ok(()),
            op => {
                // The operands as they have been read, since one may be a broadcast.
                self.set(SPARE, x[0]);
                self.set(SPARE + 1, y[0]);
                if !self.integer(
                    op,
                    (SPARE, SPARE + 1),
                    #[inline(always)]
                    |this, word| this.stage([word; 2]),
                ) {
                    return Err(self.stop(Problem::NotSimulated(op)));
                }
            }
        }
        match it.op {
            F16v2add | F16v4add | F16v2sub | F16v4sub | F32tof16 | F32v2tof16 | F32v4tof16 => {
                self.settle_halves(true)
            }
            F16v2mul | F16v4mul | F16v2absadd | F16v4absadd | F16v2exp | F16v2exp2 | F16v2ln
            | F16v2log2 | F8v2tof16 | F8v4tof16 => self.settle_halves(false),
            F32add | F32v2add | F32sub | F32v2sub | F32mul | F32v2mul | F32div => {
                self.settle_floats(x, y)
            }
            F32exp | F32exp2 => self.settle_floats(x, x),
            _ => {}
        }
        Ok(())
    }

    /// A function of one f32 that the host has no vector instruction for.
    #[inline(never)]
    fn slowly(&mut self, it: &Decoded, function: fn(f32) -> u32) {
        let mut x = self.read(it.fields[1]);
        members(self.active()).for_each(|n| x[n] = function(f32::from_bits(x[n])));
        self.staged = [x; 2];
    }

    #[inline(always)]
    fn upper_pair(&self, it: &Decoded, quad: usize) -> Pair<N> {
        [self.get(it.fields[quad].value + 2), self.get(it.fields[quad].value + 3)]
    }

    #[inline(always)]
    fn is_143(&self, lane: usize) -> bool {
        self.f8_format[lane] & csr::FP_NFMT_143 != 0
    }

    #[inline(always)]
    fn widen_f8(&self, bits: u32, lane: usize) -> u32 {
        let (of_143, of_152) = (F8_143.widen(bits), F8_152.widen(bits));
        narrow(if self.is_143(lane) { of_143 } else { of_152 } * scale_factor(self.f8_scale[lane]))
    }

    /// The bytes of a word's two halves.
    #[inline(always)]
    fn narrow_to_f8(&mut self, word: Word<N>) -> Word<N> {
        let mut bytes = [0; N];
        for (part, values) in halves(self.halves.format(), word).into_iter().enumerate() {
            let scaled: [f32; N] = lanes(|n| values[n] * scale_factor(self.f8_scale[n]));
            let narrowed: Word<N> = lanes(
                #[inline(always)]
                |n| {
                    let (as_143, as_152) = (F8_143.narrow(scaled[n]), F8_152.narrow(scaled[n]));
                    if self.is_143(n) { as_143 } else { as_152 }
                },
            );
            let at_limit: Word<N> = lanes(|n| ones_if(narrowed[n] & 0x7f == 0x7f) & self.mask[n]);
            if at_limit != [0; N] {
                self.note_saturation(scaled, at_limit);
            }
            bytes = lanes(|n| bytes[n] | narrowed[n] << (8 * part));
        }
        bytes
    }

    #[cold]
    fn note_saturation(&mut self, scaled: [f32; N], at_limit: Word<N>) {
        for n in (0..N).filter(|&n| at_limit[n] != 0) {
            let excess = scaled[n].abs() / f8_format(self.is_143(n)).largest;
            self.saturation[n].add(Saturation { count: 1, excess });
        }
    }

    #[inline(always)]
    fn set_control(&mut self, register: u8, value: Word<N>) -> Result<(), Stop> {
        match register {
            csr::FP_CLR => {
                let mut kept: Word<N> =
                    lanes(|n| ones_if(value[n] & self.mask[n] & csr::FP_CLR_ACCUMULATORS == 0));
                keep_whole(&mut kept);
                for sums in &mut self.sums {
                    *sums = lanes(|n| f32::from_bits(sums[n].to_bits() & kept[n]));
                }
                if self.has_multiplied {
                    let pipelines = self.pipelines.iter_mut().zip(&kept);
                    pipelines.filter(|it| *it.1 == 0).for_each(|it| *it.0 = Default::default());
                    self.has_multiplied = kept != [0; N];
                }
                self.status = lanes(|n| self.status[n] & !(value[n] & self.mask[n]));
            }
            csr::FP_CTL if members(self.active()).all(|n| is_simulated(value[n])) => {
                self.float_control = self.blend(self.float_control, value);
            }
            csr::TAS => self.mix_factors = self.blend(self.mix_factors, value),
            csr::FP_NFMT => self.f8_format = self.blend(self.f8_format, value),
            csr::FP_SCL => self.f8_scale = self.blend(self.f8_scale, value),
            _ => return Err(self.stop(Problem::Control(register.into()))),
        }
        Ok(())
    }

    #[inline(always)]
    fn set_sum(&mut self, sum: usize, new: [f32; N]) {
        self.sums[sum] = floats(self.blend(bits_of(self.sums[sum]), bits_of(new)));
        keep_whole(&mut self.sums[sum]);
    }

    #[inline(always)]
    fn add_to_sums<const K: usize>(&mut self, first: usize, terms: [[f32; N]; K]) {
        for (sum, term) in (first..).zip(terms) {
            self.set_sum(sum, lanes(|n| self.sums[sum][n] + term[n]));
        }
    }

    /// Drops the first two, and takes these as the last.
    #[inline(always)]
    fn shift_sums(&mut self, last: [[f32; N]; 2]) {
        for sum in 0..8 {
            self.set_sum(sum, if sum < 6 { self.sums[sum + 2] } else { last[sum - 6] });
        }
    }

    /// Adds the four f16 of a pair of registers.
    #[inline(always)]
    fn add_halves(&mut self, first: usize, register: u32) {
        let half = self.halves.format();
        self.add_to_sums(first, halves(half, self.get(register)));
        self.add_to_sums(first + 2, halves(half, self.get(register.wrapping_add(1))));
    }

    /// The instructions of the accumulators. Gives whether this is one.
    #[inline(always)]
    fn accumulate(&mut self, it: &Decoded, x: &Pair<N>, y: &Pair<N>) -> bool {
        let mut first = [[0; N]; 2];
        self.read_pair(it.fields[0], &mut first);
        let held = &self.sums;
        let half = self.halves.format();
        match it.op {
            Op::F16v8acc => {
                self.add_halves(0, it.fields[0].value);
                self.add_halves(4, it.fields[0].value + 2);
            }
            Op::F32v4acc => {
                let [third, fourth] = self.upper_pair(it, 0);
                let terms = [floats(first[0]), floats(first[1]), floats(third), floats(fourth)];
                self.add_to_sums(0, terms);
            }
            Op::F32mac | Op::F32v2mac => {
                for sum in 0..=usize::from(it.op == Op::F32v2mac) {
                    let (a, b) = (floats(first[sum]), floats(x[sum]));
                    self.add_to_sums(sum, [lanes(|n| a[n] * b[n])]);
                }
            }
            Op::F16v4cmac => {
                for sum in 0..2 {
                    let ([a, b], [c, d]) = (halves(half, first[sum]), halves(half, x[sum]));
                    self.add_to_sums(sum, [lanes(|n| a[n] * c[n] + b[n] * d[n])]);
                }
            }
            Op::F16v4gacc => {
                self.stage(as_halves(held));
                self.settle_halves(false);
            }
            Op::F16v4mix => {
                self.stage(as_halves(held));
                self.settle_halves(false);
                let [a, b] = halves(half, self.mix_factors);
                for sum in 0..4 {
                    let (x, y) =
                        (halves(half, x[sum / 2])[sum % 2], halves(half, y[sum / 2])[sum % 2]);
                    self.set_sum(sum, lanes(|n| a[n] * x[n] + b[n] * y[n]));
                }
            }
            Op::F32v2gina if it.fields[2].value == 0 => {
                self.stage([from_floats(held[0]), from_floats(held[1])]);
                self.shift_sums([floats(x[0]), floats(x[1])]);
            }
            Op::F16v2gina if it.fields[2].value == 0 => {
                self.stage([as_halves(held)[0], [0; N]]);
                self.settle_halves(false);
                self.shift_sums(halves(half, x[0]));
            }
            _ => return false,
        }
        true
    }
}

/// The first four accumulators.
#[inline(always)]
fn as_halves<const N: usize>(sums: &[[f32; N]; 8]) -> Pair<N> {
    both_words(
        &[bits_of(sums[0]), bits_of(sums[2])],
        &[bits_of(sums[1]), bits_of(sums[3])],
        #[inline(always)]
        |low, high| narrow(f32::from_bits(low)) | narrow(f32::from_bits(high)) << 16,
    )
}

/// Whether `FP_CTL` may hold this. Stochastic rounding is taken to pick the nearer value.
pub(crate) fn is_simulated(float_control: u32) -> bool {
    float_control & !csr::FP_CTL_STOCHASTIC == 0
}

fn to_integer(x: f32, range: std::ops::Range<i64>) -> u32 {
    let whole = x.round_ties_even() as i64;
    if range.contains(&whole) && !x.is_nan() { whole as u32 } else { 0xdead_beef }
}
