//! One function under construction: its table, its memory accesses and its workers.

use crate::table::{Table, Word};
use crate::walk::{WIDE_BYTES, WORD_BYTES, Walk};
use inkwell::AddressSpace;
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::types::{BasicType, BasicTypeEnum, PointerType, VectorType};
use inkwell::values::{
    BasicValue, BasicValueEnum, FunctionValue, IntValue, PointerValue, VectorValue,
};
use ipu_layout::GROUP;
use ipu_llvm_to_ipu21::{JOIN_WORKERS, OWN_ADDRESS, OWN_WORD, START_WORKERS, WORD_AFTER};
use ipu_nn::DType;
use ipu_tile::Kernel;
use std::cell::{Cell, RefCell};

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

/// What the functions of one vertex share.
pub(crate) struct Vertex<'c, 'k> {
    pub module: Module<'c>,
    pub kernel: &'k Kernel,
    pub workers: usize,
    pub table: RefCell<Table>,
}

pub(crate) struct Emitter<'c, 'v> {
    pub context: &'c Context,
    pub builder: Builder<'c>,
    pub function: FunctionValue<'c>,
    pub vertex: &'v Vertex<'c, 'v>,
    /// Whether the control registers already suit every f8 conversion of this function.
    pub has_f8_control: Cell<bool>,
}

impl<'c, 'v> Emitter<'c, 'v> {
    /// Starts a function. A worker's has its number as a second parameter.
    pub fn start(
        context: &'c Context,
        vertex: &'v Vertex<'c, 'v>,
        name: &str,
        is_worker: bool,
    ) -> Self {
        let parameters =
            [context.ptr_type(AddressSpace::default()).into(), context.i32_type().into()];
        let signature = context.void_type().fn_type(&parameters[..=usize::from(is_worker)], false);
        let function =
            vertex.module.add_function(name, signature, is_worker.then_some(Linkage::Internal));
        for (parameter, name) in function.get_param_iter().zip(["table", "worker"]) {
            parameter.set_name(name);
        }
        let builder = context.create_builder();
        builder.position_at_end(context.append_basic_block(function, "entry"));
        Self { context, builder, function, vertex, has_f8_control: Cell::new(false) }
    }

    pub fn finish(self) {
        self.builder.build_return(None).built();
    }

    /// Runs `body` on every worker, and waits for all.
    pub fn on_workers(&self, body: impl FnOnce(&Self)) {
        let functions = self.vertex.module.get_functions();
        let index = functions.filter(|it| it.get_linkage() == Linkage::Internal).count();
        let name = format!("{}.worker{index}", self.function.get_name().to_string_lossy());
        let worker = Self::start(self.context, self.vertex, &name, true);
        let code = worker.function.as_global_value().as_pointer_value();
        body(&worker);
        worker.finish();
        self.run_workers(code, || {});
    }

    /// The supervisor has a few cycles for `meanwhile`.
    pub fn run_workers(&self, code: PointerValue<'c>, meanwhile: impl FnOnce()) {
        self.call(START_WORKERS, &[code.into(), self.parameter(0)]);
        meanwhile();
        self.call(JOIN_WORKERS, &[]);
    }

    /// Declares a function that the back end knows.
    pub fn declare(
        &self,
        name: &str,
        result: Option<BasicTypeEnum<'c>>,
        arguments: &[BasicValueEnum<'c>],
    ) -> FunctionValue<'c> {
        self.vertex.module.get_function(name).unwrap_or_else(|| {
            let types: Vec<_> = arguments.iter().map(|it| it.get_type().into()).collect();
            let signature = match result {
                Some(ty) => ty.fn_type(&types, false),
                None => self.context.void_type().fn_type(&types, false),
            };
            self.vertex.module.add_function(name, signature, None)
        })
    }

    pub fn call(&self, name: &str, arguments: &[BasicValueEnum<'c>]) {
        let values: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
        self.builder.build_call(self.declare(name, None, arguments), &values, "").built();
    }

    pub fn call_for(
        &self,
        result: impl BasicType<'c>,
        name: &str,
        arguments: &[BasicValueEnum<'c>],
    ) -> BasicValueEnum<'c> {
        let callee = self.declare(name, Some(result.as_basic_type_enum()), arguments);
        let values: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
        self.builder.build_call(callee, &values, "").built().try_as_basic_value().unwrap_basic()
    }

    fn parameter(&self, index: u32) -> BasicValueEnum<'c> {
        self.function.get_nth_param(index).expect("the signature has this parameter")
    }

    /// The number of the worker that this function is for.
    pub fn worker(&self) -> IntValue<'c> {
        self.parameter(1).into_int_value()
    }

    /// Loads a word of the table that the vertex never writes.
    pub fn word(&self, ty: impl BasicType<'c>, name: &str, word: Word) -> BasicValueEnum<'c> {
        let place = self.vertex.table.borrow_mut().place(name, word);
        let load = self.builder.build_load(ty, self.in_table(place), name).built();
        let (never_changes, kind) =
            (self.context.metadata_node(&[]), self.context.get_kind_id("invariant.load"));
        let marked = load.as_instruction_value().map(|it| it.set_metadata(never_changes, kind));
        marked.and_then(Result::ok).expect("a load takes metadata");
        load
    }

    /// An integer that the compiler works out for each call.
    pub fn argument(
        &self,
        name: &str,
        derive: impl Fn(&Walk) -> i64 + Send + Sync + 'static,
    ) -> IntValue<'c> {
        self.word(self.context.i32_type(), name, Word::Derived(Box::new(derive))).into_int_value()
    }

    /// One of two [arguments](Self::argument), by a number that is 0 or 1.
    pub fn either_argument(
        &self,
        name: &str,
        which: IntValue<'c>,
        derive: impl Fn(&Walk, i64) -> i64 + Copy + Send + Sync + 'static,
    ) -> IntValue<'c> {
        let [first, _] = [0, 1].map(|it| {
            let word = Word::Derived(Box::new(move |walk| derive(walk, it)));
            self.vertex.table.borrow_mut().place(&format!("{name}.{it}"), word)
        });
        let inputs = [self.int(first), self.multiply(which, self.int(WORD_BYTES))].map(Into::into);
        self.call_for(self.context.i32_type(), WORD_AFTER, &inputs).into_int_value()
    }

    /// The table has one for each worker.
    fn own_word(
        &self,
        (function, ty): (&str, impl BasicType<'c>),
        name: &str,
        word: impl Fn(i64) -> Word,
    ) -> BasicValueEnum<'c> {
        let mut table = self.vertex.table.borrow_mut();
        let places = (0..self.vertex.workers as i64)
            .map(|it| table.place(&format!("{name}.w{it}"), word(it)));
        self.call_for(ty, function, &[self.int(places.min().expect("there is a worker")).into()])
    }

    /// An [argument](Self::argument) that also depends on the worker's number.
    pub fn own_argument(
        &self,
        name: &str,
        derive: impl Fn(&Walk, i64) -> i64 + Clone + Send + Sync + 'static,
    ) -> IntValue<'c> {
        let word = |worker| {
            let derive = derive.clone();
            Word::Derived(Box::new(move |walk| derive(walk, worker)))
        };
        self.own_word((OWN_WORD, self.context.i32_type()), name, word).into_int_value()
    }

    /// Where this worker's first trip lies in an operand.
    pub fn own_address(&self, operand: usize) -> PointerValue<'c> {
        let word =
            |worker| Word::Within(operand, Box::new(move |it| it.worker_offset(worker, operand)));
        let name = format!("address{operand}");
        self.own_word((OWN_ADDRESS, self.pointer_type()), &name, word).into_pointer_value()
    }

    /// One of the call's extras, as it is.
    pub fn extra(&self, name: &str, index: usize) -> IntValue<'c> {
        self.argument(name, move |walk| walk.extra(index))
    }

    /// Where an operand's first trip lies.
    pub fn address(&self, operand: usize) -> PointerValue<'c> {
        let name = format!("address{operand}");
        self.word(self.pointer_type(), &name, Word::Address(operand)).into_pointer_value()
    }

    /// Words of the table that hold `first` until the vertex writes them.
    pub fn scratch(&self, name: &str, words: usize, first: u32) -> PointerValue<'c> {
        self.in_table(self.vertex.table.borrow_mut().scratch(name, words, first))
    }

    pub fn in_table(&self, place: usize) -> PointerValue<'c> {
        self.offset(self.parameter(0).into_pointer_value(), self.int(place), WORD_BYTES)
    }

    /// `base + index·unit`
    #[allow(unsafe_code)]
    pub fn offset(
        &self,
        base: PointerValue<'c>,
        index: IntValue<'c>,
        unit: usize,
    ) -> PointerValue<'c> {
        let unit = self.context.i8_type().array_type(unit as u32);
        // SAFETY: LLVM faults on a GEP only if its indices do not suit the type,
        // and one index suits every sized type.
        unsafe { self.builder.build_gep(unit, base, &[index], "") }.built()
    }

    pub fn int(&self, value: usize) -> IntValue<'c> {
        self.context.i32_type().const_int(value as u64, false)
    }

    pub fn pointer_type(&self) -> PointerType<'c> {
        self.context.ptr_type(AddressSpace::default())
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

    /// The widest access, for bits that are only moved.
    pub fn wide_type(&self) -> VectorType<'c> {
        self.context.f32_type().vec_type(2)
    }

    pub fn load(
        &self,
        ty: impl BasicType<'c>,
        address: PointerValue<'c>,
        alignment: usize,
    ) -> BasicValueEnum<'c> {
        let load = self.builder.build_load(ty, address, "").built();
        let aligned = load.as_instruction_value().map(|it| it.set_alignment(alignment as u32));
        aligned.and_then(Result::ok).expect("a load has an alignment");
        load
    }

    pub fn store(&self, address: PointerValue<'c>, value: impl BasicValue<'c>, alignment: usize) {
        let store = self.builder.build_store(address, value).built();
        store.set_alignment(alignment as u32).expect("a store has an alignment");
    }

    pub fn load_element(&self, dtype: DType, address: PointerValue<'c>) -> BasicValueEnum<'c> {
        self.load(self.element_type(dtype), address, alignment(dtype, true))
    }

    pub fn load_group(&self, dtype: DType, address: PointerValue<'c>) -> VectorValue<'c> {
        self.load(self.group_type(dtype), address, alignment(dtype, false)).into_vector_value()
    }

    pub fn store_group(&self, dtype: DType, address: PointerValue<'c>, value: VectorValue<'c>) {
        self.store(address, value, alignment(dtype, false));
    }
}

/// Of a group, or of a single element.
pub(crate) fn alignment(dtype: DType, is_single: bool) -> usize {
    WIDE_BYTES.min(dtype.bytes() * if is_single { 1 } else { GROUP })
}
