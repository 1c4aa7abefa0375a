//! The calls of LLVM's C interface that inkwell does not wrap.
#![allow(unsafe_code)]

use crate::source::{Block, Detail, Function, Input, Node, Opcode, Type};
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMBasicBlockRef, LLVMTypeRef, LLVMValueRef};
use inkwell::llvm_sys::transforms::pass_builder::*;
use inkwell::llvm_sys::{LLVMTypeKind, LLVMValueKind};
use inkwell::module::{Linkage, Module};
use inkwell::targets::TargetData;
use inkwell::values::{AsValueRef, FunctionValue};
use rustc_hash::FxHashMap;
use std::ffi::CStr;

/// The last gives every loop one way in, and exits of its own. `instcombine` is not among them:
/// it rewrites loops that count down, which the chip has instructions for, and sinks their steps.
const PASSES: &CStr = c"function(early-cse,instsimplify,simplifycfg,early-cse,adce,loop-simplify)";

/// With no target machine, so that nothing depends on the host.
pub(crate) fn optimise(module: &Module, is_hand_written: bool) {
    module.set_data_layout(&TargetData::create(crate::DATA_LAYOUT).get_data_layout());
    if is_hand_written {
        run_passes(module, c"always-inline,globaldce,function(sroa,loop-simplify)");
    }
    run_passes(module, PASSES);
}

fn run_passes(module: &Module, passes: &CStr) {
    // SAFETY: the module is alive, the machine may be null, and the options are freed once.
    let error = unsafe {
        let options = LLVMCreatePassBuilderOptions();
        let error =
            LLVMRunPasses(module.as_mut_ptr(), passes.as_ptr(), std::ptr::null_mut(), options);
        LLVMDisposePassBuilderOptions(options);
        error
    };
    assert!(error.is_null(), "LLVM has these passes");
}

/// The functions that the module defines.
pub(crate) fn read(module: &Module) -> Result<Vec<Function>, String> {
    let invariant = module.get_context().get_kind_id("invariant.load");
    let defined = module.get_functions().filter(|function| function.count_basic_blocks() > 0);
    defined.map(|function| read_function(function, invariant)).collect()
}

pub(crate) fn inline_assembly(module: &Module) -> String {
    // SAFETY: the module is borrowed, and LLVM gives a text that ends in a zero byte.
    unsafe {
        CStr::from_ptr(LLVMGetModuleInlineAsm(module.as_mut_ptr(), &mut 0)).to_string_lossy().into()
    }
}

struct Reader {
    /// Of each instruction and parameter.
    numbers: FxHashMap<LLVMValueRef, usize>,
    blocks: FxHashMap<LLVMBasicBlockRef, usize>,
    invariant: u32,
}

fn read_function(function: FunctionValue, invariant: u32) -> Result<Function, String> {
    if function.get_linkage() == Linkage::Private {
        return Err("has a function that cannot be inlined, as one that calls itself".into());
    }
    let blocks = function.get_basic_blocks();
    let instructions = blocks.iter().flat_map(|block| block.get_instructions());
    let parameters = function.get_param_iter().map(|it| it.as_value_ref()).zip(0..);
    let reader = Reader {
        numbers: instructions.map(|it| it.as_value_ref()).zip(0..).chain(parameters).collect(),
        blocks: blocks.iter().map(|block| block.as_mut_ptr()).zip(0..).collect(),
        invariant,
    };
    let block = |block: &inkwell::basic_block::BasicBlock| {
        let last = block.get_terminator().ok_or("has a block with no end")?.as_value_ref();
        // SAFETY: these are instructions of a module that is borrowed, and `last` is a terminator.
        unsafe {
            let nodes = block.get_instructions().map(|it| reader.node(it.as_value_ref()));
            let successor = |index| reader.blocks[&LLVMGetSuccessor(last, index)];
            Ok(Block {
                name: block.get_name().to_string_lossy().into(),
                nodes: nodes.collect::<Result<_, String>>()?,
                successors: (0..LLVMGetNumSuccessors(last)).map(successor).collect(),
            })
        }
    };
    Ok(Function {
        name: function.get_name().to_string_lossy().into(),
        is_worker: function.get_linkage() == Linkage::Internal,
        blocks: blocks.iter().map(block).collect::<Result<_, String>>()?,
    })
}

impl Reader {
    /// # Safety
    /// `it` must be a live instruction.
    unsafe fn node(&self, it: LLVMValueRef) -> Result<Node, String> {
        // SAFETY: each accessor is called only for the opcode that has it.
        unsafe {
            let (opcode, ty) = (LLVMGetInstructionOpcode(it), read_type(LLVMTypeOf(it))?);
            let mut operands = LLVMGetNumOperands(it) as u32;
            let detail = match opcode {
                Opcode::LLVMICmp => Detail::Integers(LLVMGetICmpPredicate(it)),
                Opcode::LLVMFCmp => Detail::Floats(LLVMGetFCmpPredicate(it)),
                Opcode::LLVMGetElementPtr if operands == 2 => {
                    Detail::Unit(bytes_of(LLVMGetGEPSourceElementType(it))?)
                }
                Opcode::LLVMShuffleVector => Detail::Lanes(
                    (0..ty.lanes as u32)
                        .map(|lane| LLVMGetMaskValue(it, lane).max(0) as usize)
                        .collect(),
                ),
                Opcode::LLVMCall => {
                    operands = LLVMGetNumArgOperands(it);
                    Detail::Callee(name_of(LLVMGetCalledValue(it)))
                }
                Opcode::LLVMPHI => Detail::Blocks(
                    (0..operands)
                        .map(|index| self.blocks[&LLVMGetIncomingBlock(it, index)])
                        .collect(),
                ),
                Opcode::LLVMLoad | Opcode::LLVMStore => Detail::Access {
                    alignment: LLVMGetAlignment(it) as usize,
                    is_invariant: !LLVMGetMetadata(it, self.invariant).is_null(),
                },
                _ => Detail::Nothing,
            };
            let values = (0..operands).map(|index| LLVMGetOperand(it, index));
            let values = values.filter(|&value| LLVMValueIsBasicBlock(value) == 0);
            let inputs = values.map(|value| self.input(value)).collect::<Result<_, _>>()?;
            Ok(Node { number: self.numbers[&it], opcode, ty, inputs, detail })
        }
    }

    /// # Safety
    /// `value` must be a live operand.
    unsafe fn input(&self, value: LLVMValueRef) -> Result<Input, String> {
        // SAFETY: each accessor is called only for the kind of value that has it.
        unsafe {
            let ty = LLVMTypeOf(value);
            Ok(match LLVMGetValueKind(value) {
                LLVMValueKind::LLVMInstructionValueKind => Input::Node(self.numbers[&value]),
                LLVMValueKind::LLVMArgumentValueKind => Input::Parameter(self.numbers[&value]),
                LLVMValueKind::LLVMFunctionValueKind => Input::Function(name_of(value)),
                _ if LLVMIsAConstant(value).is_null() => {
                    return Err("has an unknown operand".into());
                }
                _ => {
                    let is_vector = LLVMGetTypeKind(ty) == LLVMTypeKind::LLVMVectorTypeKind;
                    let (own, context) = (read_type(ty)?, LLVMGetTypeContext(ty));
                    let bits = |lane: usize| {
                        let lane = if is_vector {
                            LLVMGetAggregateElement(value, lane as u32)
                        } else {
                            value
                        };
                        if !lane.is_null() && (LLVMIsUndef(lane) != 0 || LLVMIsNull(lane) != 0) {
                            return Ok(0);
                        } else if lane.is_null()
                            || LLVMIsAConstantInt(lane) == LLVMIsAConstantFP(lane)
                        {
                            return Err("has a constant that is no number");
                        }
                        let integer =
                            LLVMConstBitCast(lane, LLVMIntTypeInContext(context, own.bits));
                        Ok(LLVMConstIntGetZExtValue(integer))
                    };
                    Input::Constant(own, (0..own.lanes).map(bits).collect::<Result<_, _>>()?)
                }
            })
        }
    }
}

/// # Safety
/// `value` must be alive.
unsafe fn name_of(value: LLVMValueRef) -> String {
    // SAFETY: LLVM gives a name that ends in a zero byte.
    unsafe { CStr::from_ptr(LLVMGetValueName2(value, &mut 0)).to_string_lossy().into() }
}

/// # Safety
/// `ty` must be alive.
unsafe fn read_type(ty: LLVMTypeRef) -> Result<Type, String> {
    let scalar = |bits, is_float| Ok(Type { lanes: 1, bits, is_float });
    // SAFETY: each accessor is called only for the kind of type that has it.
    unsafe {
        match LLVMGetTypeKind(ty) {
            LLVMTypeKind::LLVMVoidTypeKind => Ok(Type { lanes: 0, ..Type::WORD }),
            LLVMTypeKind::LLVMPointerTypeKind => Ok(Type::WORD),
            LLVMTypeKind::LLVMHalfTypeKind => scalar(16, true),
            LLVMTypeKind::LLVMFloatTypeKind => scalar(32, true),
            LLVMTypeKind::LLVMIntegerTypeKind
                if [1, 8, 16, 32, 64].contains(&LLVMGetIntTypeWidth(ty)) =>
            {
                scalar(LLVMGetIntTypeWidth(ty), false)
            }
            LLVMTypeKind::LLVMVectorTypeKind => {
                let lanes = LLVMGetVectorSize(ty) as usize;
                read_type(LLVMGetElementType(ty)).map(|lane| Type { lanes, ..lane })
            }
            _ => Err("has a type that the chip lacks".into()),
        }
    }
}

/// # Safety
/// `ty` must be alive.
unsafe fn bytes_of(ty: LLVMTypeRef) -> Result<u32, String> {
    // SAFETY: the array's accessors are called only for an array.
    unsafe {
        match LLVMGetTypeKind(ty) {
            LLVMTypeKind::LLVMArrayTypeKind => {
                Ok(LLVMGetArrayLength2(ty) as u32 * bytes_of(LLVMGetElementType(ty))?)
            }
            _ => read_type(ty).map(|ty| ty.bytes() as u32),
        }
    }
}
