//! Every instruction whose encoding is public.
//!
//! A row has the mnemonic, a summary, the rules and the forms. A form is a list of operands
//! from `shapes` and the word with every field zero. The assembler takes the first form that fits.
//! In a summary x and y are the sources, and x0 is the lowest lane of x.
//!
//! The encodings are facts from Graphcore's Colossus back end for LLVM and, for the
//! exchange, from ipu-stack.

use crate::Form;
use crate::rules::*;
use crate::shapes::*;

macro_rules! instructions {
    ($($group:literal { $($op:ident $summary:literal $rules:expr => $($slots:ident $bits:literal),+;)+ })+) => {
        /// A mnemonic. It prints and parses in lower case.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(strum::Display, strum::EnumString, strum::VariantArray)]
        #[strum(serialize_all = "lowercase")]
        pub enum Op {
            $($(#[doc = $summary] $op,)+)+
        }

        impl Op {
            /// Its encodings, in the order that the assembler tries them.
            pub fn forms(self) -> &'static [Form] {
                match self {
                    $($(Self::$op => const { &[$($rules.form(Self::$op, $slots, $bits)),+] },)+)+
                }
            }

            /// What it does, in a line.
            pub fn summary(self) -> &'static str {
                match self {
                    $($(Self::$op => $summary,)+)+
                }
            }
        }

        /// The mnemonics, under the headings of the reference page.
        pub const GROUPS: &[(&str, &[Op])] = &[$(($group, &[$(Op::$op),+])),+];
    };
}

impl Op {
    /// Every mnemonic.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;
}

instructions! {
    "Integers" {
        Abs "Magnitude of a signed integer" PLAIN => MM 0x4200_7000;
        Add "x + y" PLAIN => MMM 0x4400_0001, MMS16 0x2200_0000, MMU16 0x2000_0000;
        Sub "x - y" PLAIN => MMM_SWAPPED 0x4400_0602, MS16M 0x3900_0000, MU16M 0x3700_0000;
        Mul "Low word of x * y" PLAIN => MMM 0x4400_0300, MMS16 0x3600_0000;
        Max "The larger, as signed" PLAIN => MMM 0x4400_0202, MMS16 0x3000_0000, MMU16 0x2e00_0000;
        Min "The smaller, as signed" PLAIN => MMM 0x4400_0203, MMS16 0x3300_0000, MMU16 0x3100_0000;
        Cmpeq "1 if x = y, else 0" PLAIN => MMM 0x4400_0102, MMS16 0x2800_0000, MMU16 0x2600_0000;
        Cmpne "0 if x = y, else 1" PLAIN => MMM 0x4400_0103;
        Cmpslt "1 if x < y as signed, else 0" PLAIN => MMM 0x4400_0200, MMS16 0x2900_0000;
        Cmpult "1 if x < y as unsigned, else 0" PLAIN => MMM 0x4400_0201, MMU16 0x2a00_0000;
        Movz "Takes y unless x is zero" PLAIN => MOVE_IF 0x4700_0a00;
        Setzi "Loads a 20-bit constant" PLAIN => MU20 0x1900_0000, AU20 0x1a00_0000;
        Atom "Copies a float register to an integer one" PLAIN => MA 0x5d00_0000;
    }
    "Bits" {
        And "x & y" PLAIN =>
            MMM 0x4400_0003, MMU12 0x4200_8000, AAA 0x5800_0600,
            AAU12 0x5200_8000, AAH12 0x5200_c000;
        Andc "x & ~y" PLAIN =>
            MMM 0x4400_0100, MMU12 0x4200_b000, AAA 0x5800_0601,
            AAU12 0x5200_b000, AAH12 0x5200_f000;
        Or "Bits set in x or in y" PLAIN =>
            MMM 0x4400_0301, MMU12 0x4200_9000, MMH12 0x4200_c000,
            AAA 0x5800_0e00, AAU12 0x5200_9000, AAH12 0x5200_d000;
        Xor "x ^ y" PLAIN => MMM 0x4400_0701;
        Xnor "~(x ^ y)" PLAIN => MMM 0x4400_0700;
        Not "~x" PLAIN => AA 0x5200_7800;
        And64 "x & y, on pairs" PLAIN => PPP 0x5800_0602;
        Andc64 "x & ~y, on pairs" PLAIN => PPP 0x5800_0603;
        Or64 "Bits set in x or in y, on pairs" PLAIN => PPP 0x5800_0e01;
        Not64 "~x, on pairs" PLAIN => PP 0x5200_7900;
        Shl "x << y" PLAIN => MMM 0x4400_0401, MMU12 0x4200_a000;
        Shr "x >> y, filling with zeros" PLAIN => MMM 0x4400_0402, MMU12 0x4200_d000;
        Shrs "x >> y, filling with the sign" PLAIN => MMM 0x4400_0403, MMU12 0x4200_e000;
        Clz "Counts the zeros at the top" PLAIN => MM 0x4200_2000;
        Cms "Counts the copies of the sign below it" PLAIN => MM 0x4200_1000;
        Popc "Counts the ones" PLAIN => MM 0x4200_3000;
        Bitrev8 "Mirrors each byte" PLAIN => MM 0x4200_0000;
    }
    "Permutations" {
        Swap8 "Bytes x1 x0 x3 x2" PLAIN => MM 0x4200_5000, AA 0x5200_7c00;
        Sort8 "Bytes x0 x2 x1 x3" PLAIN => MM 0x4200_4000, AA 0x5200_7b00;
        Roll8l "Bytes x3 y0 y1 y2" PLAIN => MMM 0x4400_0303, AAA 0x5800_0605;
        Roll8r "Bytes x1 x2 x3 y0" PLAIN => MMM 0x4400_0400, AAA 0x5800_0606;
        Shuf8x8lo "Bytes x0 y0 x1 y1" PLAIN => MMM 0x4400_0501, AAA 0x5800_0801;
        Shuf8x8hi "Bytes x2 y2 x3 y3" PLAIN => MMM 0x4400_0500, AAA 0x5800_0800;
        Sort8x8lo "Bytes x0 x2 y0 y2" PLAIN => MMM 0x4400_0601, AAA 0x5800_0803;
        Sort8x8hi "Bytes x1 x3 y1 y3" PLAIN => MMM 0x4400_0600, AAA 0x5800_0802;
        Roll16 "Halves x1 y0" PLAIN => MMM 0x4400_0302, AAA 0x5800_0604;
        Sort4x16lo "Halves x0 y0" PLAIN => MMM 0x4400_0503, AAA 0x5800_060c, AUA 0x580c_060c;
        Sort4x16hi "Halves x1 y1" PLAIN => MMM 0x4400_0502, AAA 0x5800_0608, ALA 0x5808_0608;
        Roll32 "Words x1 y0" PLAIN => PPP 0x5800_0607;
        Sort4x32lo "Words x0 y0" PLAIN => PPP 0x5800_060f;
        Sort4x32hi "Words x1 y1" PLAIN => PPP 0x5800_060b;
    }
    "Control" {
        Br "Jumps to the address in a register" BRANCH => READ_M 0x4300_0000;
        Bri "Jumps" BRANCH => JUMP 0x4080_0000;
        Brz "Jumps if x is zero" BRANCH => JUMP_IF 0x1300_0000;
        Brnz "Jumps if x is not zero" BRANCH => JUMP_IF 0x1100_0000;
        Brneg "Jumps if x is negative" BRANCH => JUMP_IF 0x1000_0000;
        Brpos "Jumps if x is not negative" BRANCH => JUMP_IF 0x1200_0000;
        Brnzdec "Unless x is zero, takes 1 from it and jumps" BRANCH => COUNT_DOWN 0x1308_0000;
        Call "Keeps the next address, and jumps" BRANCH => CALL 0x1800_0000;
        Rpt "Runs the next y + 1 bundles x times" REPEAT => REPEAT_M 0x4300_a000, REPEAT_U 0x4000_0000;
        Exitz "Ends a worker, reporting whether x is zero" EXIT => READ_M 0x4300_4000;
        Exitnz "Ends a worker, reporting whether x is not zero" EXIT => READ_M 0x4300_2000;
        Exitneg "Ends a worker, reporting whether x is negative" EXIT => READ_M 0x4300_1000;
        Exitpos "Ends a worker, reporting whether x is not negative" EXIT => READ_M 0x4300_3000;
        Trap "Stops the thread at a breakpoint" SYSTEM => U4 0x4180_1000;
        Get "Reads a control register" SYSTEM => GET_M 0x4100_0000;
        Put "Writes a control register" SYSTEM => PUT_M 0x4300_8000;
        Uget "Reads a float control register" SYSTEM => GET_A 0x5100_0800;
        Uput "Writes a float control register" SYSTEM => PUT_A 0x5100_8000;
    }
    "Loads and stores" {
        Ldz8 "Loads a byte, unsigned" LOAD => LOAD_M 0x4d00_0105, LOAD_M_I 0x0700_0000;
        Ldz8step "`ldz8`, then steps" LOAD => STEP_M 0x4700_0700, STEP_M_I 0x1c00_0700;
        Lds8 "Loads a byte, signed" LOAD => LOAD_M 0x4d00_0101, LOAD_M_I 0x0500_0000;
        Lds8step "`lds8`, then steps" LOAD => STEP_M 0x4700_0500, STEP_M_I 0x1c00_0500;
        Ldb8 "Loads a byte into all four places" LOAD => LOAD_A 0x4d00_000c, LOAD_A_I 0x0200_0000;
        Ldb8step "`ldb8`, then steps" LOAD => STEP_A 0x4700_0701, STEP_A_I 0x1e00_0700;
        Ldz16 "Loads 16 bits, unsigned" LOAD => LOAD_M 0x4d00_0104, LOAD_M_I 0x0600_0000;
        Ldz16step "`ldz16`, then steps" LOAD => STEP_M 0x4700_0600, STEP_M_I 0x1c00_0600;
        Lds16 "Loads 16 bits, signed" LOAD => LOAD_M 0x4d00_0100, LOAD_M_I 0x0400_0000;
        Lds16step "`lds16`, then steps" LOAD => STEP_M 0x4700_0400, STEP_M_I 0x1c00_0400;
        Ldb16 "Loads 16 bits into both halves" LOAD => LOAD_A 0x4d00_0904, LOAD_A_I 0x0e00_0000;
        Ldb16step "`ldb16`, then steps" LOAD => STEP_A 0x4700_0601, STEP_A_I 0x1e00_0600;
        Ld32 "Loads a word" LOAD =>
            LOAD_M 0x4d00_0000, LOAD_M_I 0x0100_0000, LOAD_A 0x4d00_0800, LOAD_A_I 0x0800_0000;
        Ld32step "`ld32`, then steps" LOAD =>
            STEP_M 0x4700_0100, STEP_M_I 0x1c00_0100, STEP_A 0x4700_0101, STEP_A_I 0x1e00_0100;
        Ld64 "Loads two words" LOAD => LOAD_P 0x4d00_0801, LOAD_P_I 0x0900_0000;
        Ld64step "`ld64`, then steps" LOAD => STEP_P 0x4700_0201, STEP_P_I 0x1e00_0200;
        Ld128 "Loads four words of interleaved memory" LOAD => LOAD_Q 0x4d00_0805, LOAD_Q_I 0x0b00_0000;
        Ld128step "`ld128`, then steps" LOAD => STEP_Q 0x4700_0203, STEP_Q_I 0x1e00_0a00;
        St32 "Stores a word" STORE => STORE_M_I 0x4f00_0000, STORE_A 0x5400_0000, STORE_A_I 0x5e00_0000;
        St32step "`st32`, then steps" STORE =>
            PUSH_M_I 0x4e00_0000, PUSH_A 0x5500_0000, PUSH_A_I 0x5c00_0000;
        Stm32 "Stores a word at base + 4 * offset" STORE => STORE_M 0x4c00_0000;
        Stm32step "Stores a word at the base, then steps it" STORE => PUSH_M 0x4700_0900;
        St64 "Stores two words" STORE => STORE_P 0x5400_0100, STORE_P_I 0x5f00_0000;
        St64step "`st64`, then steps" STORE => PUSH_P 0x5500_0100, PUSH_P_I 0x5c00_0100;
    }
    "Paced and sparse accesses" {
        Tapack "Packs two load addresses and a store address" WORKER => PACK 0x4d00_0001;
        Ld2x64pace "Loads 64 bits from each of two addresses" LOAD => PACE_PP 0x4600_0000;
        Ld64a32pace "Loads 64 bits and a word" LOAD => PACE_PA 0x4600_0300;
        Ld64b16pace "Loads 64 bits, and 16 into both halves" LOAD => PACE_PA 0x4600_0200;
        Ldst64pace "Loads 64 bits and stores 64" LOAD_STORE => PACE_P_STORE 0x5600_0100;
        Ld2xst64pace "Loads 64 bits twice and stores 64" LOAD_STORE => PACE_Q_STORE 0x5600_0800;
        St64pace "Stores 64 bits at the packed store address" STORE => PACE_STORE 0x5c00_0200;
        Ld64a32 "Loads 64 dense bits and a word by its delta" LOAD => SPARSE_Q 0x4700_0703;
        Ldb16b16 "Loads 16 bits by each of two deltas" LOAD => SPARSE_TWO 0x4500_0900;
        Ldd16b16 "Loads 16 bits by a delta, and the next delta" LOAD => SPARSE_A 0x4500_0c00;
        Ldd16a32 "Loads a word by a delta, and the next delta" LOAD => SPARSE_A 0x4500_0a00;
        Ldd16a64 "Loads 64 bits by a delta, and the next delta" LOAD => SPARSE_P 0x4500_0b00;
        Ldd16v2a32 "Loads a word by a delta, and the next two deltas" LOAD => SPARSE_A 0x4500_0800;
    }
    "One f32" {
        F32add "x + y" PLAIN => AAA 0x5800_0000;
        F32sub "x - y" PLAIN => AAA 0x5800_0304;
        F32mul "x * y" PLAIN => AAA 0x5800_0300;
        F32min "The smaller" PLAIN => AAA 0x5800_020c;
        F32max "The larger" PLAIN => AAA 0x5800_0204;
        F32absadd "Sum of the magnitudes" PLAIN => AAA 0x5800_0008;
        F32absmax "The larger magnitude" PLAIN => AAA 0x5800_0208;
        F32clamp "x kept between y0 and y1" PLAIN => AAP 0x5800_040c;
        F32cmpeq "Ones where x = y" PLAIN => AAA 0x5800_000c;
        F32cmpne "Zeros where x = y" PLAIN => AAA 0x5800_0200;
        F32cmplt "Ones where x < y" PLAIN => AAA 0x5800_010c;
        F32cmple "Ones where x <= y" PLAIN => AAA 0x5800_0108;
        F32cmpgt "Ones where x > y" PLAIN => AAA 0x5800_0104;
        F32cmpge "Ones where x >= y" PLAIN => AAA 0x5800_0100;
        F32div "x / y" slow(3) => AAA 0x5800_0500;
        F32oox "1 / x" slow(3) => AA 0x5200_0b00;
        F32sqrt "Square root" slow(5) => AA 0x5200_6100;
        F32oorx "1 / the square root" slow(4) => AA 0x5200_0a00;
        F32exp "e^x" slow(3) => AA 0x5200_3100;
        F32exp2 "2^x" slow(3) => AA 0x5200_2100;
        F32ln "Natural logarithm" slow(6) => AA 0x5200_1100;
        F32log2 "Logarithm to base 2" slow(6) => AA 0x5200_0100;
        F32tanh "Hyperbolic tangent" slow(5) => AA 0x5200_5100;
        F32sigm "1 / (1 + e^-x)" slow(5) => AA 0x5200_5900;
        F32int "Rounds to a whole number, in mode y" PLAIN => AAU4 0x5100_0000;
    }
    "Two f32" {
        F32v2add "x + y" PLAIN => PPP 0x5800_0003, PBP 0x5808_0003;
        F32v2sub "x - y" PLAIN => PPP 0x5800_0307, PBP 0x5808_0307;
        F32v2mul "x * y" PLAIN => PPP 0x5800_0303, PBP 0x5808_0303;
        F32v2min "The smaller" PLAIN => PPP 0x5800_020f;
        F32v2max "The larger" PLAIN => PPP 0x5800_0207;
        F32v2absadd "Sum of the magnitudes" PLAIN => PPP 0x5800_030f;
        F32v2absmax "The larger magnitude" PLAIN => PPP_SWAPPED 0x5800_020b;
        F32v2clamp "x kept between y0 and y1" PLAIN => PPP 0x5800_040f;
        F32v2cmpeq "Ones where x = y" PLAIN => PPP 0x5800_000f, PBP 0x5808_000f;
        F32v2cmpne "Zeros where x = y" PLAIN => PPP 0x5800_0203, PBP 0x5808_0203;
        F32v2cmplt "Ones where x < y" PLAIN => PPP 0x5800_010f, PBP 0x5808_010f;
        F32v2cmple "Ones where x <= y" PLAIN => PPP 0x5800_010b, PBP 0x5808_010b;
        F32v2cmpgt "Ones where x > y" PLAIN => PPP 0x5800_0107, PBP 0x5808_0107;
        F32v2cmpge "Ones where x >= y" PLAIN => PPP 0x5800_0103, PBP 0x5808_0103;
    }
    "Two f16" {
        F16v2add "x + y" PLAIN => AAA 0x5800_0001, ALA 0x5808_0001, AUA 0x580c_0001;
        F16v2sub "x - y" PLAIN => AAA 0x5800_0305, ALA 0x5808_0305, AUA 0x580c_0305;
        F16v2mul "x * y" PLAIN => AAA 0x5800_0301, ALA 0x5808_0301, AUA 0x580c_0301;
        F16v2min "The smaller" PLAIN => AAA 0x5800_020d;
        F16v2max "The larger" PLAIN => AAA 0x5800_0205;
        F16v2absadd "Sum of the magnitudes" PLAIN => AAA 0x5800_030d;
        F16v2absmax "The larger magnitude" PLAIN => AAA_SWAPPED 0x5800_0209;
        F16v2clamp "x kept between y0 and y1" PLAIN => AAA 0x5800_040d;
        F16v2cmpeq "Ones where x = y" PLAIN => AAA 0x5800_000d, ALA 0x5808_000d, AUA 0x580c_000d;
        F16v2cmpne "Zeros where x = y" PLAIN => AAA 0x5800_0201, ALA 0x5808_0201, AUA 0x580c_0201;
        F16v2cmplt "Ones where x < y" PLAIN => AAA 0x5800_010d, ALA 0x5808_010d, AUA 0x580c_010d;
        F16v2cmple "Ones where x <= y" PLAIN => AAA 0x5800_0109, ALA 0x5808_0109, AUA 0x580c_0109;
        F16v2cmpgt "Ones where x > y" PLAIN => AAA 0x5800_0105, ALA 0x5808_0105, AUA 0x580c_0105;
        F16v2cmpge "Ones where x >= y" PLAIN => AAA 0x5800_0101, ALA 0x5808_0101, AUA 0x580c_0101;
        F16v2exp "e^x" PLAIN => AA 0x5200_3200;
        F16v2exp2 "2^x" PLAIN => AA 0x5200_2200;
        F16v2ln "Natural logarithm" PLAIN => AA 0x5200_1200;
        F16v2log2 "Logarithm to base 2" PLAIN => AA 0x5200_0200;
        F16v2tanh "Hyperbolic tangent" PLAIN => AA 0x5200_5200;
        F16v2sigm "1 / (1 + e^-x)" slow(2) => AA 0x5200_5a00;
        F16v2sum "x0 + x1, as f32" PLAIN => AA 0x5200_4200;
        F16v2maxc "The larger of x0 and x1" PLAIN => AA 0x5200_6a00;
    }
    "Four f16" {
        F16v4add "x + y" PLAIN => PPP 0x5800_0002, PLP 0x5808_0002, PUP 0x580c_0002;
        F16v4sub "x - y" PLAIN => PPP 0x5800_0306, PLP 0x5808_0306, PUP 0x580c_0306;
        F16v4mul "x * y" PLAIN => PPP 0x5800_0302, PLP 0x5808_0302, PUP 0x580c_0302;
        F16v4min "The smaller" PLAIN => PPP 0x5800_020e;
        F16v4max "The larger" PLAIN => PPP 0x5800_0206;
        F16v4absadd "Sum of the magnitudes" PLAIN => PPP 0x5800_030e;
        F16v4absmax "The larger magnitude" PLAIN => PPP_SWAPPED 0x5800_020a;
        F16v4clamp "x kept between y0 and y1" PLAIN => PPA 0x5800_040e;
        F16v4cmpeq "Ones where x = y" PLAIN => PPP 0x5800_000e, PLP 0x5808_000e, PUP 0x580c_000e;
        F16v4cmpne "Zeros where x = y" PLAIN => PPP 0x5800_0202, PLP 0x5808_0202, PUP 0x580c_0202;
        F16v4cmplt "Ones where x < y" PLAIN => PPP 0x5800_010e, PLP 0x5808_010e, PUP 0x580c_010e;
        F16v4cmple "Ones where x <= y" PLAIN => PPP 0x5800_010a, PLP 0x5808_010a, PUP 0x580c_010a;
        F16v4cmpgt "Ones where x > y" PLAIN => PPP 0x5800_0106, PLP 0x5808_0106, PUP 0x580c_0106;
        F16v4cmpge "Ones where x >= y" PLAIN => PPP 0x5800_0102, PLP 0x5808_0102, PUP 0x580c_0102;
        F16v4sum "x0 + x1 and x2 + x3, as f32" PLAIN => PP 0x5200_4600;
        F16v4maxc "The larger of each two neighbours" PLAIN => AP 0x5200_6e00;
    }
    "Conversions" {
        F32fromi32 "Signed integer to f32" PLAIN => AA 0x5200_7000;
        F32fromui32 "Unsigned integer to f32" PLAIN => AA 0x5200_0000;
        F32toi32 "f32 to signed integer" PLAIN => AA 0x5200_4000;
        F32toui32 "f32 to unsigned integer" PLAIN => AA 0x5200_5000;
        F16tof32 "The lower f16 to f32" PLAIN => AA 0x5200_0400;
        F16v2tof32 "Two f16 to f32" PLAIN => PA 0x5200_1400;
        F32tof16 "f32 to f16, in both halves" PLAIN => AA 0x5200_3500;
        F32v2tof16 "Two f32 to f16" PLAIN => AP 0x5200_6700;
        F32v4tof16 "Four f32 to f16" PLAIN => PQ 0x5200_6500;
        F16v2tof8 "Two f16 to f8" STATE => AA 0x5200_6d00;
        F16v8tof8 "Eight f16 to f8" STATE => PQ 0x5200_6600;
        F8v2tof16 "The lower two f8 to f16" STATE => AA 0x5200_6c00;
        F8v4tof16 "Four f8 to f16" STATE => PA 0x5200_6800;
        F8v4class "The class of each f8" STATE => AA 0x5200_2b00;
        F16v2class "The class of each f16" PLAIN => AA 0x5200_2a00;
        F16v4class "The class of each f16" PLAIN => AP 0x5200_2e00;
        F32class "The class of an f32" PLAIN => AA 0x5200_2900;
        F32v2class "The class of each f32" PLAIN => AP 0x5200_2f00;
    }
    "Accumulators" {
        F16v4acc "Accumulates four f16" STATE => READ_P 0x5900_8000;
        F16v8acc "Accumulates eight f16" STATE => READ_Q 0x5900_8100;
        F32v4acc "Accumulates four f32" STATE => READ_Q 0x5900_8200;
        F16v4absacc "Accumulates the magnitudes of four f16" STATE => READ_P 0x5900_8400;
        F16v8absacc "Accumulates the magnitudes of eight f16" STATE => READ_Q 0x5900_8500;
        F32v4absacc "Accumulates the magnitudes of four f32" STATE => READ_Q 0x5900_8600;
        F16v8sqacc "Accumulates the squares of eight f16" STATE => READ_Q 0x5900_8900;
        F32v4sqacc "Accumulates the squares of four f32" STATE => READ_Q 0x5900_8a00;
        F32mac "Accumulates x * y" STATE => READ_AA 0x5a00_0180;
        F32v2mac "Accumulates x * y for each lane" STATE => READ_PP 0x5a00_0080;
        F16v2cmac "Accumulates a dot product of two" STATE => READ_AA 0x5a00_0300;
        F16v4cmac "Accumulates two dot products of two" STATE => READ_PP 0x5a00_0200;
        F32v2aop "Accumulates an outer product" STATE => READ_PPU8 0x5a00_0c00;
        F16v4mix "Holds ax + by, and gives what was held" STATE => PPP 0x5800_000a;
        F32v2axpy "Holds ax + y, and gives what was held" STATE => PPP_SWAPPED 0x5800_000b;
        F16v4gacc "Reads four accumulators as f16" STATE => WRITE_P 0x5000_0400;
        F16v2gina "Shifts two accumulators out as f16, and x in" STATE => AAU12 0x5900_5000;
        F32v2gina "Shifts two accumulators out, and x in" STATE => PPU12 0x5900_4000;
        F16v4stacc "Reads a permutation out of the accumulators" STATE => PU8 0x5100_0900;
        F16v4istacc "`f16v4stacc`, with new input" STATE => PPPU6 0x5b00_0800;
    }
    "The matrix unit" {
        F16v4hihov4amp "A phase of a product: f16, 16 columns of f16 sums" STATE => AMP_PPP 0x5b00_0740;
        F8v8hihov4amp "A phase of a product: f8, 16 columns of f16 sums" STATE => AMP_PPP 0x5b00_0940;
        F16v4sisoamp "A phase of a product: f16, 8 columns of f32 sums" STATE => AMP_PPP 0x5b00_0700;
        F32sisov2amp "A phase of a product: f32, 16 columns" STATE => AMP_PAP 0x5b00_0f40;
        F16v4hihoamp "A phase of a product: f16, 8 columns of f16 sums" STATE => AMP_APA 0x5b00_0100;
        F16v4sihoamp "A phase of a product: f16, f32 partials and f16 sums" STATE => AMP_APP 0x5b00_0500;
        F32sisoamp "A phase of a product: f32, 8 columns" STATE => AMP_PAP 0x5b00_0f00;
        F16v4hihov4slic "A step of a convolution: f16, four f16 sums" STATE => PPPU6 0x5b00_0640;
        F8v8hihov4slic "A step of a convolution: f8, four f16 sums" STATE => PPPU6 0x5b00_0a40;
        F16v4sisoslic "A step of a convolution: f16, two f32 sums" STATE => PPPU6 0x5b00_0600;
        F32sisov2slic "A step of a convolution: f32, two sums a step" STATE => PAPU6 0x5b00_0e40;
        F16v4hihoslic "A step of a convolution: f16, two f16 sums" STATE => APAU6 0x5b00_0000;
        F16v4sihoslic "A step of a convolution: f16, f32 partials and f16 sums" STATE => APPU6 0x5b00_0400;
        F32sisoslic "A step of a convolution: f32, two sums in two steps" STATE => PAPU6 0x5b00_0e00;
    }
    "Random numbers" {
        Urand32 "32 random bits" STATE => WRITE_A 0x5000_0000;
        Urand64 "64 random bits" STATE => WRITE_P 0x5000_0100;
        F16v2grand "Two f16 of a normal distribution" STATE => WRITE_A 0x5000_0200;
        F32v2grand "Two f32 of a normal distribution" STATE => WRITE_P 0x5000_0300;
        F16v4rmask "Keeps each f16 with chance y" STATE => PPA 0x5800_050a;
        F32v2rmask "Keeps each f32 with chance y" STATE => PPA 0x5800_050b;
        F16v2sufromui "Spreads unsigned integers over -1/2 to 1/2" PLAIN => AA 0x5200_4a00;
        F16v4sufromui "Spreads unsigned integers over -1/2 to 1/2" PLAIN => PP 0x5200_4e00;
        F32sufromui "Spreads unsigned integers over -1/2 to 1/2" PLAIN => AA 0x5200_4900;
        F32v2sufromui "Spreads unsigned integers over -1/2 to 1/2" PLAIN => PP 0x5200_4b00;
    }
    "The supervisor" {
        Run "Launches one worker" SUPERVISOR => RUN 0x1400_0000;
        Runall "Launches every worker" SUPERVISOR => RUN 0x1500_0000;
        Ld64putcs "Loads one place of the matrix unit's weights" WEIGHTS => U8 0x4100_c000;
        Ld128putcs "Loads two places, from interleaved memory" WEIGHTS => U8 0x4100_d000;
        Sync "Waits for the workers, the chip or the host" SUPERVISOR => U4 0x4180_0000;
        Sans "Sits out x + 1 barriers" SUPERVISOR => U19 0x40c0_0000;
    }
    "Exchange" {
        Delay "Waits x + 1 cycles" SUPERVISOR => U19 0x40a0_0000;
        Delaypic "Waits, then sets where or how words arrive" SUPERVISOR => DELAY_POINTER 0x6000_0000;
        Delayxpic "Waits, then selects the tile to listen to" SUPERVISOR => DELAY_SOURCE 0x6400_0000;
        Send "Sends x + 1 words from word address y" SENDS => SEND 0x7800_0000;
        Sendoff "Sends x + 1 more words, after a skip" SENDS => SEND_ON 0x7000_0000;
        Sendpic "Sends more words, and sets one control" SENDS => SEND_CONTROL 0x7010_0000;
        Sendpicp "Sends, and sets the source and the pointer" SENDS => SEND_CONTROLS 0xf000_0000;
    }
}
