//! The operand lists that the table's forms share.
//!
//! A name lists the operands in assembly order: M and A are one register, P a
//! float pair, Q a quad, U and S unsigned and signed immediates, H a high one.

use crate::form::Field;
use crate::{Kind, Kind::*, Role, Slot};

// The four places of a register.
const FA: Field = &[(20, 4)];
const FB: Field = &[(16, 4)];
const FC: Field = &[(12, 4)];
const FD: Field = &[(4, 4)];

const LOW4: Field = &[(0, 4)];
const LOW8: Field = &[(0, 8)];
const LOW12: Field = &[(0, 12)];
const LOW16: Field = &[(0, 16)];
const LOW19: Field = &[(0, 19)];
const LOW20: Field = &[(0, 20)];
// A store of float registers keeps its data in D, which splits its immediate.
const STORE_OFFSET: Field = &[(0, 4), (16, 4), (8, 4)];
const STORE_STEP: Field = &[(16, 4), (0, 4)];

const fn read(kind: Kind, field: Field) -> Slot {
    Slot { kind, role: Role::Read, suffix: "", field }
}

const fn write(kind: Kind, field: Field) -> Slot {
    Slot { kind, role: Role::Write, suffix: "", field }
}

const fn update(kind: Kind, field: Field, suffix: &'static str) -> Slot {
    Slot { kind, role: Role::Update, suffix, field }
}

const fn number(field: Field) -> Slot {
    read(Unsigned, field)
}

const fn unary(result: Kind, x: Kind) -> [Slot; 2] {
    [write(result, FD), read(x, FA)]
}

const fn binary(result: Kind, x: Kind, y: Kind) -> [Slot; 3] {
    [write(result, FD), read(x, FA), read(y, FC)]
}

const fn swapped(kind: Kind) -> [Slot; 3] {
    [write(kind, FD), read(kind, FC), read(kind, FA)]
}

const fn immediate(register: Kind, kind: Kind, field: Field) -> [Slot; 3] {
    [write(register, FB), read(register, FA), read(kind, field)]
}

const fn addressed(data: Slot, offset: Slot) -> [Slot; 4] {
    [data, read(M, FA), read(M, FC), offset]
}

const fn stepped(data: Slot, step: Slot) -> [Slot; 4] {
    [data, read(M, FA), update(M, FC, "+="), step]
}

const fn paced(first: Slot, second: Slot, codes: Field) -> [Slot; 5] {
    [first, second, update(MPair, FC, "+="), read(M, FA), number(codes)]
}

const fn sparse(data: Kind) -> [Slot; 4] {
    [write(data, FD), update(M, FC, "++"), read(M, FA), update(M, FB, "@")]
}

const fn amp(result: Kind, input: Kind, partials: Kind, flags: Kind) -> [Slot; 4] {
    [write(result, FB), read(input, FC), read(partials, FA), read(flags, &[(0, 6)])]
}

macro_rules! shapes {
    ($($name:ident = $slots:expr;)*) => { $(pub(crate) const $name: &[Slot] = &$slots;)* };
}

shapes! {
    MM = unary(M, M);
    MMM = binary(M, M, M);
    MMM_SWAPPED = swapped(M);
    MMS16 = immediate(M, Signed, LOW16);
    MMU16 = immediate(M, Unsigned, LOW16);
    MMU12 = immediate(M, Unsigned, LOW12);
    MMH12 = immediate(M, High, LOW12);
    MS16M = [write(M, FB), read(Signed, LOW16), read(M, FA)];
    MU16M = [write(M, FB), number(LOW16), read(M, FA)];
    MU20 = [write(M, FA), number(LOW20)];
    AU20 = [write(A, FA), number(LOW20)];
    MA = [write(M, FB), read(A, FD)];
    MOVE_IF = [update(M, FC, ""), read(M, FA), read(M, FB)];
    PACK = addressed(write(MPair, FD), read(M, FB));

    READ_M = [read(M, FA)];
    JUMP = [read(Target, LOW19)];
    JUMP_IF = [read(M, FA), read(Target, LOW19)];
    COUNT_DOWN = [update(M, FA, ""), read(Target, LOW19)];
    CALL = [write(M, FA), read(Target, LOW20)];
    REPEAT_M = [read(M, FA), number(LOW8)];
    REPEAT_U = [number(&[(8, 12)]), number(LOW8)];
    GET_M = [write(M, FB), read(Control, LOW8)];
    PUT_M = [read(Control, LOW8), read(M, FA)];
    GET_A = [write(A, FB), read(Control, LOW8)];
    PUT_A = [read(Control, LOW8), read(A, FA)];
    RUN = [read(M, FA), read(M, FC), number(&[(0, 12), (16, 4)])];
    U4 = [number(LOW4)];
    U8 = [number(LOW8)];
    U19 = [number(LOW19)];

    // The offset or the step is in a register, or with _I an immediate.
    LOAD_M = addressed(write(M, FD), read(M, FB));
    LOAD_A = addressed(write(A, FD), read(M, FB));
    LOAD_P = addressed(write(APair, FD), read(M, FB));
    LOAD_Q = addressed(write(AQuad, FD), read(M, FB));
    LOAD_M_I = addressed(write(M, FB), number(LOW12));
    LOAD_A_I = addressed(write(A, FB), number(LOW12));
    LOAD_P_I = addressed(write(APair, FB), number(LOW12));
    LOAD_Q_I = addressed(write(AQuad, FB), number(LOW12));
    STEP_M = stepped(write(M, FD), read(M, FB));
    STEP_A = stepped(write(A, FD), read(M, FB));
    STEP_P = stepped(write(APair, FD), read(M, FB));
    STEP_Q = stepped(write(AQuad, FD), read(M, FB));
    STEP_M_I = stepped(write(M, FB), read(Signed, LOW8));
    STEP_A_I = stepped(write(A, FB), read(Signed, LOW8));
    STEP_P_I = stepped(write(APair, FB), read(Signed, LOW8));
    STEP_Q_I = stepped(write(AQuad, FB), read(Signed, LOW8));
    STORE_M = [read(M, FB), read(M, FA), read(M, FC)];
    STORE_A = addressed(read(A, FD), read(M, FB));
    STORE_P = addressed(read(APair, FD), read(M, FB));
    STORE_M_I = addressed(read(M, FB), number(LOW12));
    STORE_A_I = addressed(read(A, FD), number(STORE_OFFSET));
    STORE_P_I = addressed(read(APair, FD), number(STORE_OFFSET));
    PUSH_M = [read(M, FB), update(M, FC, "+="), read(M, FA)];
    PUSH_A = stepped(read(A, FD), read(M, FB));
    PUSH_P = stepped(read(APair, FD), read(M, FB));
    PUSH_M_I = stepped(read(M, FB), read(Signed, LOW8));
    PUSH_A_I = stepped(read(A, FD), read(Signed, STORE_STEP));
    PUSH_P_I = stepped(read(APair, FD), read(Signed, STORE_STEP));

    PACE_PP = paced(write(APair, FB), write(APair, FD), LOW4);
    PACE_PA = paced(write(APair, FB), write(A, FD), LOW4);
    PACE_P_STORE = paced(write(APair, FB), read(APair, FD), LOW4);
    PACE_Q_STORE = paced(write(AQuad, FB), read(APair, FD), &[(0, 4), (8, 2)]);
    PACE_STORE = [read(APair, FD), update(MPair, FC, "+="), read(M, FA), number(STORE_STEP)];
    SPARSE_A = sparse(A);
    SPARSE_P = sparse(APair);
    SPARSE_Q = [update(AQuad, FD, ""), update(M, FC, "++"), read(M, FA), read(M, FB)];
    SPARSE_TWO = [write(APair, FD), read(M, FA), update(M, FB, "++"), update(M, FC, ">>")];

    WRITE_A = [write(A, FD)];
    WRITE_P = [write(APair, FD)];
    READ_P = [read(APair, FA)];
    READ_Q = [read(AQuad, FA)];
    READ_AA = [read(A, FA), read(A, FC)];
    READ_PP = [read(APair, FA), read(APair, FC)];
    READ_PPU8 = [read(APair, FA), read(APair, FC), number(LOW8)];
    AA = unary(A, A);
    AP = unary(A, APair);
    PA = unary(APair, A);
    PP = unary(APair, APair);
    PQ = unary(APair, AQuad);
    AAA = binary(A, A, A);
    AAP = binary(A, A, APair);
    PPA = binary(APair, APair, A);
    PPP = binary(APair, APair, APair);
    AAA_SWAPPED = swapped(A);
    PPP_SWAPPED = swapped(APair);
    // The first source is broadcast: its lower f16, its upper f16 or its f32.
    ALA = binary(A, BroadcastLower, A);
    AUA = binary(A, BroadcastUpper, A);
    PLP = binary(APair, BroadcastLower, APair);
    PUP = binary(APair, BroadcastUpper, APair);
    PBP = binary(APair, Broadcast, APair);
    AAU4 = immediate(A, Unsigned, LOW4);
    AAU12 = immediate(A, Unsigned, LOW12);
    AAH12 = immediate(A, High, LOW12);
    PPU12 = immediate(APair, Unsigned, LOW12);
    PU8 = [write(APair, FB), number(LOW8)];

    AMP_APA = amp(A, APair, A, AmpFlags);
    AMP_APP = amp(A, APair, APair, AmpFlags);
    AMP_PAP = amp(APair, A, APair, AmpFlags);
    AMP_PPP = amp(APair, APair, APair, AmpFlags);
    APAU6 = amp(A, APair, A, Unsigned);
    APPU6 = amp(A, APair, APair, Unsigned);
    PAPU6 = amp(APair, A, APair, Unsigned);
    PPPU6 = amp(APair, APair, APair, Unsigned);

    DELAY_POINTER = [number(&[(19, 7)]), number(&[(18, 1)]), number(&[(0, 18)])];
    DELAY_SOURCE = [number(&[(14, 12)]), number(&[(13, 1)]), number(&[(0, 13)])];
    SEND = [number(&[(21, 6)]), number(&[(3, 18)]), number(&[(0, 3)])];
    SEND_ON = [number(&[(21, 6), (14, 6)]), number(&[(3, 11)]), number(&[(0, 3)])];
    SEND_CONTROL = [number(&[(21, 6)]), number(&[(18, 2)]), number(&[(0, 18)])];
    // Bits from 32 up lie in a second word.
    SEND_CONTROLS =
        [SEND[0], SEND[1], SEND[2], number(&[(27, 1)]), number(&[(50, 14)]), number(&[(32, 18)])];
}
