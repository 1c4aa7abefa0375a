//! One function under construction: its arguments, its memory accesses and its workers.

use inkwell::AddressSpace;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::types::{BasicType, BasicTypeEnum, FunctionType, VectorType};
use inkwell::values::{
    BasicValue, BasicValueEnum, FunctionValue, IntValue, PointerValue, VectorValue,
};
use ipu_layout::GROUP;
use ipu_nn::DType;

/// Tile memory, as opposed to a vertex's arguments and frame.
const TILE_SPACE: u16 = 1;
/// The widest load of a worker.
const GROUP_ALIGNMENT: u32 = 8;

/// The builder fails only when it is misused, which no input can cause.
pub(crate) trait Built<T> {
    fn built(self) -> T;
}

impl<T> Built<T> for Result<T, BuilderError> {
    #[track_caller]
    fn built(self) -> T {
        self.expect("the vertex generator builds well-typed IR")
    }
}

pub(crate) struct Emitter<'c, 'm> {
    pub context: &'c Context,
    pub builder: Builder<'c>,
    pub function: FunctionValue<'c>,
    /// The output and the inputs.
    pub operands: usize,
    pub workers: usize,
    /// The operands whose f8 scales are arguments, each with its place among the extras.
    pub open_scales: &'m [(usize, usize)],
    module: &'m Module<'c>,
}

impl<'c, 'm> Emitter<'c, 'm> {
    pub fn vertex(
        context: &'c Context,
        module: &'m Module<'c>,
        name: &str,
        operands: usize,
        workers: usize,
        open_scales: &'m [(usize, usize)],
    ) -> Self {
        let function = module.add_function(name, signature(context, false), None);
        Self {
            context,
            builder: context.create_builder(),
            function,
            operands,
            workers,
            open_scales,
            module,
        }
        .started()
    }

    fn started(self) -> Self {
        for (parameter, name) in
            self.function.get_param_iter().zip(["tile", "arguments", "frame", "worker"])
        {
            parameter.set_name(name);
        }
        self.builder.position_at_end(self.context.append_basic_block(self.function, "entry"));
        self
    }

    /// Builds at the start of the function, outside every loop.
    pub fn at_entry<T>(&self, build: impl FnOnce() -> T) -> T {
        let current = self.builder.get_insert_block().expect("the function has been started");
        let entry = self.function.get_first_basic_block();
        if let Some(first) = entry.and_then(|entry| entry.get_first_instruction()) {
            self.builder.position_before(&first);
        }
        let built = build();
        self.builder.position_at_end(current);
        built
    }

    pub fn finish(self) {
        self.builder.build_return(None).built();
    }

    /// Runs `body` on every worker, with the frame and the worker's number, and waits for all.
    pub fn on_workers(
        &self,
        frame: Option<PointerValue<'c>>,
        body: impl FnOnce(&Self, PointerValue<'c>, IntValue<'c>),
    ) {
        let index = self
            .module
            .get_functions()
            .filter(|function| function.get_linkage() == Linkage::Internal)
            .count();
        let name = format!("{}.worker{index}", self.function.get_name().to_string_lossy());
        let function =
            self.module.add_function(&name, signature(self.context, true), Some(Linkage::Internal));
        let worker = Self { builder: self.context.create_builder(), function, ..*self }.started();
        body(
            &worker,
            worker.parameter(2).into_pointer_value(),
            worker.parameter(3).into_int_value(),
        );
        worker.finish();
        let frame = frame.unwrap_or(self.context.ptr_type(AddressSpace::default()).const_null());
        let code = function.as_global_value().as_pointer_value();
        self.call(
            "ipu.run_workers",
            None,
            &[code.into(), self.parameter(0), self.parameter(1), frame.into()],
        );
    }

    pub fn call(
        &self,
        name: &str,
        result: Option<BasicTypeEnum<'c>>,
        arguments: &[BasicValueEnum<'c>],
    ) -> Option<BasicValueEnum<'c>> {
        let callee = self.module.get_function(name).unwrap_or_else(|| {
            let types: Vec<_> =
                arguments.iter().map(|argument| argument.get_type().into()).collect();
            let signature = result.map_or(self.context.void_type().fn_type(&types, false), |ty| {
                ty.fn_type(&types, false)
            });
            self.module.add_function(name, signature, None)
        });
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
        self.builder.build_call(callee, &arguments, "").built().try_as_basic_value().basic()
    }

    fn parameter(&self, index: u32) -> BasicValueEnum<'c> {
        self.function.get_nth_param(index).expect("the signature has this parameter")
    }

    pub fn argument(&self, index: usize, name: &str) -> IntValue<'c> {
        let word = self.word(self.parameter(1).into_pointer_value(), self.int(index));
        self.builder.build_load(self.context.i32_type(), word, name).built().into_int_value()
    }

    /// The place of a 32-bit word in the arguments or the frame.
    pub fn word(&self, base: PointerValue<'c>, index: IntValue<'c>) -> PointerValue<'c> {
        self.offset(self.context.i32_type().into(), base, index)
    }

    /// A place in tile memory.
    pub fn at(&self, address: IntValue<'c>) -> PointerValue<'c> {
        self.offset(self.context.i8_type().into(), self.parameter(0).into_pointer_value(), address)
    }

    #[allow(unsafe_code)]
    fn offset(
        &self,
        unit: BasicTypeEnum<'c>,
        base: PointerValue<'c>,
        index: IntValue<'c>,
    ) -> PointerValue<'c> {
        // SAFETY: LLVM faults on a GEP only if its indices do not suit the type,
        // and one index suits every sized type.
        unsafe { self.builder.build_gep(unit, base, &[index], "") }.built()
    }

    pub fn int(&self, value: usize) -> IntValue<'c> {
        self.context.i32_type().const_int(value as u64, false)
    }

    pub fn element_type(&self, dtype: DType) -> BasicTypeEnum<'c> {
        match dtype {
            DType::F8 { .. } | DType::Bool => self.context.i8_type().into(),
            DType::F16 => self.context.f16_type().into(),
            DType::F32 => self.context.f32_type().into(),
            DType::I32 | DType::U32 => self.context.i32_type().into(),
            DType::I64 => self.context.i64_type().into(),
        }
    }

    pub fn group_type(&self, dtype: DType) -> VectorType<'c> {
        match self.element_type(dtype) {
            BasicTypeEnum::FloatType(float) => float.vec_type(GROUP as u32),
            integer => integer.into_int_type().vec_type(GROUP as u32),
        }
    }

    pub fn load_element(&self, dtype: DType, address: IntValue<'c>) -> BasicValueEnum<'c> {
        self.builder.build_load(self.element_type(dtype), self.at(address), "").built()
    }

    pub fn store_element(&self, address: IntValue<'c>, value: BasicValueEnum<'c>) {
        self.builder.build_store(self.at(address), value).built();
    }

    pub fn load_group(&self, dtype: DType, address: IntValue<'c>) -> VectorValue<'c> {
        let load = self.builder.build_load(self.group_type(dtype), self.at(address), "").built();
        load.as_instruction_value()
            .and_then(|load| load.set_alignment(alignment(self.group_type(dtype))).ok())
            .expect("a load has an alignment");
        load.into_vector_value()
    }

    pub fn store_group(&self, address: IntValue<'c>, value: VectorValue<'c>) {
        let store = self.builder.build_store(self.at(address), value).built();
        store.set_alignment(alignment(value.get_type())).expect("a store has an alignment");
    }
}

/// A group of f8 is narrower than the widest load.
fn alignment(group: VectorType) -> u32 {
    match group.get_element_type() {
        BasicTypeEnum::IntType(lane) => {
            GROUP_ALIGNMENT.min(GROUP as u32 * lane.get_bit_width() / 8)
        }
        _ => GROUP_ALIGNMENT,
    }
}

fn signature(context: &Context, is_worker: bool) -> FunctionType<'_> {
    let (tile, pointer) =
        (context.ptr_type(TILE_SPACE.into()), context.ptr_type(AddressSpace::default()));
    let parameters = [tile.into(), pointer.into(), pointer.into(), context.i32_type().into()];
    context.void_type().fn_type(&parameters[..if is_worker { 4 } else { 2 }], false)
}
