//! Calls: LLVM's intrinsics, and `ipu.MNEMONIC` for an instruction that LLVM has no word for.

use super::values::{Packed, Value};
use super::{Selected, Selector};
use crate::ir::{Arg, Code, File, Inst, imm};
use crate::source::{Opcode, Type};
use crate::templates::{Template, parse_name};
use crate::{
    BAD_INDEX, JOIN_WORKERS, MOST_UNROLLED_TERMS, OWN_ADDRESS, OWN_WORD, PACED_CAST, ROW,
    START_WORKERS, WIDE_CAST, WIDE_SUM, WORD_AFTER,
};
use ipu_isa::{Op, csr};
use itertools::Itertools;

impl Selector<'_> {
    pub fn call(&mut self, name: &str, ty: Type, inputs: &[Value]) -> Selected<Option<Value>> {
        let found = match name.split('.').collect_vec()[..] {
            _ if ty.lanes == 0 => self.effect(name, inputs).map(|()| None),
            _ if [OWN_WORD, OWN_ADDRESS].contains(&name) => self.own_word(inputs).map(Some),
            _ if name == WORD_AFTER && inputs.len() == 2 => {
                let bytes = self.word_in_register(&inputs[1]);
                self.word_after(&inputs[0], bytes).map(Some)
            }
            ["llvm", "fptosi" | "fptoui", "sat", ..] => {
                self.float_to_integer(&inputs[0], ty, name.contains("fptosi")).map(Some)
            }
            ["llvm", function, ..] => self.intrinsic(function, inputs).map(Some),
            ["ipu", "repeated_byte", _] if inputs.len() == 1 && inputs[0].ty.bytes() == 1 => {
                let word = self.packed(&inputs[0]).all(1)[0];
                Some(Some(Value::packed(ty, Packed::uniform(word, ty.bits))))
            }
            ["ipu", mnemonic] => {
                self.instruction(mnemonic, ty, inputs).map(|it| Some(Value::packed(ty, it)))
            }
            _ => None,
        };
        found.ok_or_else(|| format!("calls @{name}, which the back end lacks"))
    }

    fn own_word(&mut self, inputs: &[Value]) -> Option<Value> {
        self.word_after(inputs.first()?, self.parameters.get(2)?.lanes.as_ref()?[0])
    }

    fn word_after(&mut self, place: &Value, bytes: Arg) -> Option<Value> {
        let address = [self.table(), bytes, imm(place.number()? as u32)];
        Some(Value::word(self.emit(Code::Op(Op::Ld32), (File::M, 1), &address).into()))
    }

    fn word_in_register(&mut self, value: &Value) -> Arg {
        let word = self.lanes(value)[0];
        self.m_register(word)
    }

    fn template(&mut self, template: Template, inputs: &[Value], scratch: &[(File, u8)]) {
        let mut args = inputs.iter().map(|input| self.word_in_register(input)).collect_vec();
        let new = |&(file, words): &(File, u8)| Arg::from(self.function.new_value(file, words));
        args.extend(scratch.iter().map(new));
        self.block().insts.push(Inst::new(Code::Template(template), &args));
    }

    fn effect(&mut self, name: &str, inputs: &[Value]) -> Option<()> {
        match (name, inputs) {
            ("llvm.assume", _) => {}
            (START_WORKERS, [code, table]) => {
                let args = [self.word_in_register(code), self.word_in_register(table), imm(0)];
                self.emit_effect(Op::Runall, &args);
            }
            (JOIN_WORKERS, []) => self.emit_effect(Op::Sync, &[imm(csr::SYNC_WORKERS.into())]),
            (BAD_INDEX, [_, _]) => self.template(Template::BadIndex, inputs, &[]),
            (WIDE_CAST | PACED_CAST, [_, _, _, _, _]) => {
                let scratch = [(File::M, 1), (File::M, 2), (File::A, 4), (File::A, 2)];
                self.template(Template::WideCast(name == PACED_CAST), inputs, &scratch);
            }
            (WIDE_SUM, [_, _, _, middle, _, _, _]) => {
                let scratch = [&[(File::M, 1); 3][..], &[(File::A, 4); 2]].concat();
                let middle = middle.number();
                let terms = middle.map(|it| it + 2).filter(|&it| it <= MOST_UNROLLED_TERMS);
                self.template(Template::WideSum(terms), inputs, &scratch);
            }
            (ROW, _) => {
                let every_register = [&[(File::M, 2); 6][..], &[(File::A, 4); 2]].concat();
                self.template(Template::Row(inputs.len()), inputs, &every_register);
            }
            ("ipu.put", [register, value]) => {
                let args = [imm(register.number()? as u32), self.word_in_register(value)];
                self.emit_effect(Op::Put, &args);
            }
            ("ipu.uput", [register, value]) => {
                let word = self.packed(value).all(1);
                let args = [imm(register.number()? as u32), self.a_piece(&word)];
                self.emit_effect(Op::Uput, &args);
            }
            ("ipu.f16v4acc", [_]) | ("ipu.f32v2mac" | "ipu.f16v4cmac", [_, _]) => {
                let words =
                    inputs.iter().map(|it| self.packed(it).all(it.ty.words())).collect_vec();
                for first in (0..words[0].len()).step_by(2).rev() {
                    let pairs = words
                        .iter()
                        .map(|it| Some(self.a_piece(it.get(first..first + 2)?)))
                        .collect::<Option<Vec<_>>>()?;
                    self.emit_effect(name["ipu.".len()..].parse().ok()?, &pairs);
                }
            }
            _ => {
                let (op, load) = parse_name(name).filter(|it| it.1.starts_with("load"))?;
                self.block().insts.push(Inst::new(
                    Code::Template(Template::LoadWeights(op, load == "load128")),
                    &[],
                ));
            }
        }
        Some(())
    }

    /// An instruction, as often as its operands take.
    fn instruction(&mut self, mnemonic: &str, ty: Type, inputs: &[Value]) -> Option<Packed> {
        let packed = inputs.iter().map(|input| self.packed(input)).collect_vec();
        let all = |input: usize| packed[input].all(inputs[input].ty.words());
        if let ("f16v4tof8", [_]) = (mnemonic, &packed[..]) {
            let halves =
                all(0).into_iter().map(|word| self.a_word(Op::F16v2tof8, &[word])).collect_vec();
            return Some(Packed::new(vec![self.a_word(Op::Sort4x16lo, &halves)], 8));
        }
        if let ("within_f16", [x]) = (mnemonic, &packed[..]) {
            return Some(self.within(x, 65504.0));
        }
        let op: Op = mnemonic.parse().ok()?;
        Some(match (op, &packed[..]) {
            (Op::And64, [x, y]) => self.logic(Op::And, x, y),
            (Op::Sort4x16lo | Op::Sort4x16hi, [x, y]) => self.wordwise(op, &[x, y], None),
            (Op::F32v2tof16, [x]) => self.narrow(x, true),
            (Op::F32v2clamp, [x, _]) => self.clamp(x, &all(1)),
            (Op::F16v4clamp, [x, _]) => self.piecewise(&[x], |this, x| {
                this.a([Op::F16v2clamp, op][x[0].len() - 1], x[0].len(), &[x[0], &all(1)])
            }),
            (Op::F8v4tof16, [_]) => Packed::new(self.a(op, 2, &[&all(0)]), 16),
            (Op::F16v4gacc, []) => Packed::new(self.a(op, 2, &[]), 16),
            (Op::F32v2gina, [_, _]) => {
                let args = [self.a_piece(&all(0)), imm(inputs[1].number()? as u32)];
                Packed::new(self.a_on_registers(op, 2, &args), 32)
            }
            (_, [x])
                if inputs[0].ty == ty
                    && op.forms()[0].slots.iter().map(|it| it.kind).eq([ipu_isa::Kind::A; 2]) =>
            {
                self.wordwise(op, &[x], None)
            }
            _ => return None,
        })
    }

    fn intrinsic(&mut self, function: &str, inputs: &[Value]) -> Option<Value> {
        let ty = inputs.first()?.ty;
        match (function, inputs) {
            ("sqrt", [x]) => Some(self.in_f32(Op::F32sqrt, &[x], None)),
            ("floor", [x]) => Some(self.in_f32(Op::F32int, &[x], Some(csr::ROUND_DOWN))),
            ("trunc", [x]) => Some(self.in_f32(Op::F32int, &[x], Some(csr::ROUND_TO_ZERO))),
            ("fabs" | "copysign", [x, rest @ ..]) => {
                let (x, signs) = (self.packed(x), Self::signs(ty.bits));
                let mut result = self.logic(Op::Andc, &x, &signs);
                for sign in rest {
                    let sign = self.packed(sign);
                    let sign = self.logic(Op::And, &sign, &signs);
                    result = self.logic(Op::Or, &result, &sign);
                }
                Some(Value::packed(ty, result))
            }
            ("maxnum" | "minnum" | "maximum" | "minimum", [x, y]) => {
                let (x, y) = (self.packed(x), self.packed(y));
                let mut result = self.float(&function[..3], &x, &y);
                // A lane of ones is a NaN.
                if function.ends_with("imum") {
                    let nans = self.unordered(&x, &y);
                    result = self.logic(Op::Or, &result, &nans);
                }
                Some(Value::packed(ty, result))
            }
            ("smax" | "umax", [x, y]) => self.extreme(Op::Max, (x, y, function == "smax")),
            ("smin" | "umin", [x, y]) => self.extreme(Op::Min, (x, y, function == "smin")),
            ("abs", [x, _]) => self.lanewise((x, x, true), |this, x, _| {
                let sign = this.sign(x);
                Some(this.with_sign(x, sign))
            }),
            ("usub", [x, y]) => {
                let larger = self.extreme(Op::Max, (x, y, false))?;
                self.integer_arithmetic(Opcode::LLVMSub, &larger, y)
            }
            _ => None,
        }
    }
}
