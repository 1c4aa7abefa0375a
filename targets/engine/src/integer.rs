//! The instructions that compute one word from the bits of two, in either file.

use crate::threads::{Threads, Word, lanes};
use ipu_isa::Op;

/// Bytes 0 to 3 are those of x, and 4 to 7 those of y.
#[inline(always)]
fn permute(x: u32, y: u32, bytes: [u32; 4]) -> u32 {
    let byte =
        |to: usize| (if bytes[to] < 4 { x } else { y } >> (bytes[to] % 4 * 8) & 0xff) << (to * 8);
    byte(0) | byte(1) | byte(2) | byte(3)
}

impl<const N: usize> Threads<N> {
    /// Gives `write` the result for two registers, if `op` is such an instruction.
    #[inline(always)]
    pub fn integer(
        &mut self,
        op: Op,
        (x, y): (u32, u32),
        write: impl Fn(&mut Self, Word<N>),
    ) -> bool {
        macro_rules! each {
            (|$x:ident, $y:pat_param| $result:expr) => {{
                let (x, y) = (self.get(x), self.get(y));
                write(
                    self,
                    lanes(|n| {
                        let ($x, $y) = (x[n], y[n]);
                        $result
                    }),
                )
            }};
        }
        match op {
            Op::Setzi | Op::Atom => each!(|x, _| x),
            Op::Abs => each!(|x, _| (x as i32).unsigned_abs()),
            Op::Add => each!(|x, y| x.wrapping_add(y)),
            Op::Sub => each!(|x, y| x.wrapping_sub(y)),
            Op::Mul => each!(|x, y| x.wrapping_mul(y)),
            Op::Max => each!(|x, y| (x as i32).max(y as i32) as u32),
            Op::Min => each!(|x, y| (x as i32).min(y as i32) as u32),
            Op::Cmpeq => each!(|x, y| u32::from(x == y)),
            Op::Cmpne => each!(|x, y| u32::from(x != y)),
            Op::Cmpslt => each!(|x, y| u32::from((x as i32) < y as i32)),
            Op::Cmpult => each!(|x, y| u32::from(x < y)),
            Op::And => each!(|x, y| x & y),
            Op::Andc => each!(|x, y| x & !y),
            Op::Or => each!(|x, y| x | y),
            Op::Xor => each!(|x, y| x ^ y),
            Op::Xnor => each!(|x, y| !(x ^ y)),
            Op::Not => each!(|x, _| !x),
            Op::Shl => each!(|x, y| x.wrapping_shl(y)),
            Op::Shr => each!(|x, y| x.wrapping_shr(y)),
            Op::Shrs => each!(|x, y| (x as i32).wrapping_shr(y) as u32),
            Op::Clz => each!(|x, _| x.leading_zeros()),
            Op::Cms => each!(|x, _| (x ^ (x as i32 >> 31) as u32).leading_zeros().wrapping_sub(1)),
            Op::Popc => each!(|x, _| x.count_ones()),
            Op::Bitrev8 => each!(|x, _| x.reverse_bits().swap_bytes()),
            Op::Swap8 => each!(|x, y| permute(x, y, [1, 0, 3, 2])),
            Op::Sort8 => each!(|x, y| permute(x, y, [0, 2, 1, 3])),
            Op::Roll8l => each!(|x, y| x >> 24 | y << 8),
            Op::Roll8r => each!(|x, y| x >> 8 | y << 24),
            Op::Shuf8x8lo => each!(|x, y| permute(x, y, [0, 4, 1, 5])),
            Op::Shuf8x8hi => each!(|x, y| permute(x, y, [2, 6, 3, 7])),
            Op::Sort8x8lo => each!(|x, y| permute(x, y, [0, 2, 4, 6])),
            Op::Sort8x8hi => each!(|x, y| permute(x, y, [1, 3, 5, 7])),
            Op::Roll16 => each!(|x, y| x >> 16 | y << 16),
            Op::Sort4x16lo => each!(|x, y| x & 0xffff | y << 16),
            Op::Sort4x16hi => each!(|x, y| x >> 16 | y & 0xffff_0000),
            _ => return false,
        }
        true
    }
}
