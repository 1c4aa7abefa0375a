//! Whole products, against a sum of one element at a time.

use half::f16;
use ipu_engine::{Halves, Processor};
use ipu_isa::convention::ProductWord;
use ipu_isa::{Op, amp_columns};
use ipu_machine::Target;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const LINE_BYTES: usize = 32;
const F8_SCALE: i32 = -9;

/// The sums, the input and the weights lie end to end, each with its loops in order.
struct Product {
    op: Op,
    halves: Halves,
    rows: usize,
    /// Batches, panels of columns and panels of depth.
    counts: [usize; 3],
    continues: bool,
}

impl Product {
    /// Of a sum, and of an element of the other operands.
    fn sizes(&self) -> [usize; 2] {
        match self.op {
            Op::F8v8hihov4amp => [2, 1],
            Op::F16v4hihov4amp => [2, 2],
            Op::F16v4sisoamp => [4, 2],
            _ => [4, 4],
        }
    }

    fn strides(&self) -> [[usize; 3]; 3] {
        let ([_, columns, panels], width) = (self.counts, amp_columns(self.op));
        let (sums, input) = (self.rows * width * self.sizes()[0], self.rows * LINE_BYTES);
        let weights = width * LINE_BYTES;
        [
            [columns * sums, sums, 0],
            [panels * input, 0, input],
            [columns * panels * weights, panels * weights, weights],
        ]
    }

    /// The start of an operand, or with 3 the end of all.
    fn start(&self, operand: usize) -> usize {
        self.strides()[..operand].iter().map(|it| it[0] * self.counts[0]).sum()
    }

    fn table(&self) -> Vec<u32> {
        let word = |word| match word {
            ProductWord::Address(operand) => self.start(operand) as u32,
            ProductWord::Count(level) => self.counts[level] as u32,
            ProductWord::Stride { operand, level } => self.strides()[operand][level] as u32,
            ProductWord::RowsEach => self.rows as u32 / 6,
            ProductWord::RowsOver => self.rows as u32 % 6,
            ProductWord::Continues => self.continues.into(),
            ProductWord::Scale => F8_SCALE as u32,
        };
        ProductWord::all().map(word).collect()
    }

    fn value(&self, bytes: &[u8]) -> f32 {
        match *bytes {
            [0x80] => f32::NAN,
            [byte] => {
                let (exponent, fraction) = (i32::from(byte >> 3 & 15), f32::from(byte & 7));
                let digits = if exponent == 0 { fraction } else { 8.0 + fraction };
                digits * 2f32.powi(exponent.max(1) - 11) * if byte > 0x80 { -1.0 } else { 1.0 }
            }
            [low, high] => match f16::from_le_bytes([low, high]) {
                half if half.is_infinite() && self.halves == Halves::Chip => f32::NAN,
                half => half.into(),
            },
            _ => f32::from_le_bytes(bytes.try_into().unwrap()),
        }
    }

    /// Says whether it overflowed.
    fn do_one_sum(&self, memory: &mut [u8], [batch, across, row, column]: [usize; 4]) -> bool {
        let ([sum_size, size], mut has_overflowed) = (self.sizes(), false);
        let start = |operand: usize, panel: usize| {
            let trips = self.strides()[operand].into_iter().zip([batch, across, panel]);
            self.start(operand) + trips.map(|(stride, trip)| stride * trip).sum::<usize>()
        };
        let place = start(0, 0) + (row * amp_columns(self.op) + column) * sum_size;
        let mut sum = if self.continues { self.value(&memory[place..][..sum_size]) } else { 0.0 };
        let factor = if size == 1 { 2f32.powi(F8_SCALE) } else { 1.0 };
        for panel in 0..self.counts[2] {
            let line = |operand, nth: usize| {
                memory[start(operand, panel) + nth * LINE_BYTES..][..LINE_BYTES].chunks(size)
            };
            for (x, y) in line(1, row).zip(line(2, column)) {
                sum = self.value(x).mul_add(self.value(y) * factor, sum);
            }
            sum = if sum_size == 2 { f16::from_f32(sum).into() } else { sum };
            if sum_size == 2 && sum.is_infinite() {
                has_overflowed = true;
                sum = match self.halves {
                    Halves::Ieee => sum,
                    Halves::Poisoned => f32::NAN,
                    Halves::Chip | Halves::Saturating => 65504f32.copysign(sum),
                };
            }
        }
        memory[place..][..sum_size]
            .copy_from_slice(&stored(if sum.is_nan() { f32::NAN } else { sum }, sum_size));
        has_overflowed
    }
}

fn stored(value: f32, size: usize) -> Vec<u8> {
    if size == 2 { f16::from_f32(value).to_le_bytes().into() } else { value.to_le_bytes().into() }
}

/// Some products have small values, some overflow, and some meet an infinity or a NaN.
fn random_memory(product: &Product, random: &mut ChaCha8Rng) -> Vec<u8> {
    let scale = *[1e-3, 1.0, 1.0, 100.0].choose(random).unwrap();
    let odds = *[0.0, 0.0, 0.001].choose(random).unwrap();
    let mut memory = Vec::new();
    while memory.len() < product.start(3) {
        let size = product.sizes()[usize::from(memory.len() >= product.start(1))];
        let odd = *[f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -0.0].choose(random).unwrap();
        memory.extend(match (size, random.random_bool(odds)) {
            (1, true) => vec![0x80],
            (1, false) => vec![random.random_range(0x81..=0x17f_u32) as u8],
            (_, true) => stored(odd, size),
            (_, false) => stored(random.random_range(-scale..scale), size),
        });
    }
    memory
}

#[test]
fn every_host_adds_and_rounds_in_the_order_of_the_chip() {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    let target = Target::named("ipu21", None).unwrap();
    let mut processors: Vec<_> = Processor::of_each_kind(&target).collect();
    let ops = [Op::F8v8hihov4amp, Op::F16v4hihov4amp, Op::F16v4sisoamp, Op::F32sisov2amp];
    let kinds = [Halves::Chip, Halves::Ieee, Halves::Poisoned, Halves::Saturating];
    for case in 0..400 {
        let most = *[[2, 2, 3], [2, 2, 3], [1, 1, 30], [1, 18, 1]].choose(random).unwrap();
        let product = Product {
            op: ops[case % 4],
            halves: *kinds.choose(random).unwrap(),
            rows: 1 + case / 4 % 34,
            counts: most.map(|most| random.random_range(1..=most)),
            continues: random.random(),
        };
        let before = random_memory(&product, random);
        let (mut expected, mut has_overflowed) = (before.clone(), false);
        let [batches, across, _] = product.counts;
        let all = itertools::iproduct!(0..batches, 0..across, 0..product.rows);
        for ((batch, across, row), column) in itertools::iproduct!(all, 0..amp_columns(product.op))
        {
            has_overflowed |= product.do_one_sum(&mut expected, [batch, across, row, column]);
        }
        for (kind, processor) in processors.iter_mut().enumerate() {
            let mut memory = before.clone();
            processor.expect(&before);
            let flag = processor.multiply(ipu_engine::Product {
                memory: &mut memory,
                op: product.op,
                is_143: true,
                table: product.table().try_into().unwrap(),
                most_cycles: u64::MAX,
                halves: product.halves,
                watch: None,
            });
            assert_eq!(flag, Ok(has_overflowed), "case {case} on host {kind}");
            assert!(memory == expected, "case {case} on host {kind}");
        }
    }
}
