//! The loops around a function that an op's author has written for one row.

use crate::emitter::{Built, Emitter};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Linkage;
use inkwell::types::{BasicMetadataTypeEnum, FunctionType};
use inkwell::values::FunctionValue;
use ipu_layout::GROUP;
use ipu_llvm_to_ipu21::{MOST_ROW_OPERANDS, ROW};
use ipu_tile::{Language, WrittenKernel};

/// Each worker takes whole rows. No two of those share a word.
pub(crate) fn written(e: &Emitter, kernel: &WrittenKernel) -> Result<(), String> {
    let row = match kernel.language {
        Language::Llvm => link(e, kernel)?,
        Language::Asm if kernel.inputs.len() >= MOST_ROW_OPERANDS => {
            return Err(format!(
                "is in assembly, so it can take at most {} inputs",
                MOST_ROW_OPERANDS - 1
            ));
        }
        Language::Asm => {
            e.vertex.module.set_inline_assembly(&kernel.source);
            e.vertex.module.add_function(ROW, signature(e, kernel), None)
        }
    };
    let group_bytes = (GROUP * kernel.result.bytes()) as i64;
    e.on_workers(|e| {
        e.each_share(e.operands().len(), |first, last| {
            e.plain_trips(last, (&first, &e.steps_by(vec![1; first.len()])), |at| {
                // Other vertices load whole groups, so the lanes past the end need a value too.
                let end = e.argument("last_group", move |walk| {
                    (walk.extra(0) - 1) / GROUP as i64 * group_bytes
                });
                e.store_group(
                    kernel.result,
                    e.offset(at[0], end, 1),
                    e.group_type(kernel.result).const_zero(),
                );
                let widths = (0..at.len()).map(|it| e.extra(&format!("width{it}"), it).into());
                let arguments: Vec<_> = at.iter().map(|&it| it.into()).chain(widths).collect();
                e.builder.build_call(row, &arguments, "").built();
            })
        });
    });
    Ok(())
}

fn signature<'c>(e: &Emitter<'c, '_>, kernel: &WrittenKernel) -> FunctionType<'c> {
    let parameters: [BasicMetadataTypeEnum; 2] =
        [e.pointer_type().into(), e.context.i32_type().into()];
    e.context
        .void_type()
        .fn_type(&parameters.map(|it| vec![it; 1 + kernel.inputs.len()]).concat(), false)
}

/// Adds the kernel's functions to the vertex, to be inlined, and gives `@row`.
fn link<'c>(e: &Emitter<'c, '_>, kernel: &WrittenKernel) -> Result<FunctionValue<'c>, String> {
    let wrong = |why: inkwell::support::LLVMString| {
        format!("has LLVM IR that is not valid: {}", why.to_string().lines().next().unwrap_or(""))
    };
    let text = MemoryBuffer::create_from_memory_range_copy(
        format!("{}\0", kernel.source).as_bytes(),
        &kernel.name,
    );
    let module = e.context.create_module_from_ir(text).map_err(wrong)?;
    module.verify().map_err(wrong)?;
    let (count, signature) = (1 + kernel.inputs.len(), signature(e, kernel));
    let is_defined = |function: &FunctionValue| function.count_basic_blocks() > 0;
    if !module
        .get_function("row")
        .is_some_and(|row| is_defined(&row) && row.get_type() == signature)
    {
        return Err(format!("must define `void @row` of {count} `ptr` and then {count} `i32`"));
    }
    let (vertex, mut names) = (e.function.get_name().to_string_lossy().into_owned(), Vec::new());
    for function in module.get_functions().filter(is_defined) {
        names.push(format!("{vertex}.own.{}", function.get_name().to_string_lossy()));
        function.as_global_value().set_name(&names[names.len() - 1]);
        function.set_linkage(Linkage::External);
    }
    e.vertex.module.link_in_module(module).map_err(wrong)?;
    let inlined =
        e.context.create_enum_attribute(Attribute::get_named_enum_kind_id("alwaysinline"), 0);
    for function in names.iter().filter_map(|name| e.vertex.module.get_function(name)) {
        function.set_linkage(Linkage::Private);
        function.add_attribute(AttributeLoc::Function, inlined);
    }
    e.vertex
        .module
        .get_function(&format!("{vertex}.own.row"))
        .ok_or_else(|| "has lost `@row`".into())
}
