//! The product's supervisor: it loads each panel of weights, and starts the workers on it.
//!
//! The workers are a template of the back end. They keep their place from one panel to the
//! next, and so have an entry for each loop that may just have advanced.

use crate::emitter::{Built, Emitter};
use crate::loops::State;
use crate::nest::{to_pointers, to_state};
use crate::table::Word;
use crate::walk::{WIDE_BYTES, Walk};
use inkwell::IntPredicate;
use inkwell::values::PointerValue;
use ipu_isa::convention::{ProductWord, ScaleForm};
use ipu_isa::{AmpFlags, Op, csr};
use ipu_llvm_to_ipu21::{
    ProductEntry, ProductShare, UNROLLED, load_weights_name, most_resumed_rows,
    product_worker_name, strides_back,
};
use ipu_nn::{DType, F8Format};
use ipu_tile::{LOOPS, Matrices};
use itertools::Itertools;
use strum::VariantArray;

const SUMS: usize = 0;
const INPUT: usize = 1;
const WEIGHTS: usize = 2;
/// Of one row of a panel.
const INPUT_BYTES: i64 = 32;

/// The matrix unit's instruction for these types.
pub fn amp_instruction(matrices: Matrices) -> Op {
    match (matrices.operands, matrices.wide) {
        (DType::F8 { .. }, _) => Op::F8v8hihov4amp,
        (DType::F16, false) => Op::F16v4hihov4amp,
        (DType::F16, true) => Op::F16v4sisoamp,
        _ => Op::F32sisov2amp,
    }
}

pub(crate) fn product(e: &Emitter, matrices: Matrices, interleaved_start: u32) {
    let product = amp_instruction(matrices);
    lay_out_table(e, product);
    if let DType::F8 { format, .. } = matrices.operands {
        let both_formats = if format == F8Format::E4M3 { 0b11 } else { 0 };
        let scale = e.word(e.context.i32_type(), "scale", Word::Scratch(0));
        e.call("ipu.put", &[e.int(csr::FP_INFMT.into()).into(), e.int(both_formats).into()]);
        e.call("ipu.put", &[e.int(csr::FP_ISCL.into()).into(), scale]);
    }
    let weights = e.address(WEIGHTS);
    point_at(e, weights);
    let address = e.builder.build_ptr_to_int(weights, e.context.i32_type(), "").built();
    e.branch(
        e.compare(IntPredicate::ULT, address, e.int(interleaved_start as usize)),
        ("standard", || panels(e, product, weights, false)),
        ("interleaved", || panels(e, product, weights, true)),
    );
}

/// The template and the simulator's own product find these words by their places.
fn lay_out_table(e: &Emitter, product: Op) {
    let workers = e.vertex.workers as i64;
    let derived = |derive: Box<dyn Fn(&Walk) -> i64 + Send + Sync>| Word::Derived(derive);
    for word in ProductWord::all() {
        let (name, word) = match word {
            ProductWord::Address(operand) => (format!("address{operand}"), Word::Address(operand)),
            ProductWord::Count(level) => {
                (format!("count{level}"), derived(Box::new(move |walk| walk.count(level))))
            }
            ProductWord::Stride { operand, level } => (
                format!("stride{level}.{operand}"),
                derived(Box::new(move |walk| walk.stride(level, operand))),
            ),
            ProductWord::Continues => {
                ("continues".into(), derived(Box::new(|walk| (walk.extra(1) != 0).into())))
            }
            ProductWord::Scale if product == Op::F8v8hihov4amp => {
                ("scale".into(), Word::Scale(0, ScaleForm::Scale))
            }
            ProductWord::Scale => ("scale".into(), Word::Scratch(0)),
            ProductWord::RowsEach => {
                ("rows_each".into(), derived(Box::new(move |walk| walk.extra(0) / workers)))
            }
            ProductWord::RowsOver => {
                ("rows_over".into(), derived(Box::new(move |walk| walk.extra(0) % workers)))
            }
        };
        e.vertex.table.borrow_mut().place(&name, word);
    }
    let sums_bytes = 8 * AmpFlags::STAND_INS.phases(product).len() as i64;
    for (share, worker) in ProductShare::VARIANTS.iter().cartesian_product(0..workers) {
        // Workers take whole runs of rows, and the first few take one more.
        let row = move |walk: &Walk, worker: i64| {
            worker * (walk.extra(0) / workers) + worker.min(walk.extra(0) % workers)
        };
        let rows = move |walk: &Walk| row(walk, worker + 1) - row(walk, worker);
        let word = match share {
            ProductShare::Rows => derived(Box::new(move |walk| rows(walk) - UNROLLED as i64)),
            ProductShare::Onward => derived(Box::new(move |walk| {
                walk.stride(LOOPS - 1, INPUT) - rows(walk) * INPUT_BYTES + WIDE_BYTES as i64
            })),
            ProductShare::Back => {
                derived(Box::new(move |walk| strides_back(product, rows(walk) as usize).into()))
            }
            ProductShare::Sums => {
                Word::Within(SUMS, Box::new(move |walk| row(walk, worker) * sums_bytes))
            }
            ProductShare::Input => Word::Within(
                INPUT,
                Box::new(move |walk| {
                    let back = i64::from(walk.extra(1) != 0) * walk.stride(LOOPS - 1, INPUT);
                    row(walk, worker) * INPUT_BYTES - back
                }),
            ),
        };
        e.vertex.table.borrow_mut().place(&format!("{share}.w{worker}"), word);
    }
    let next_batch = derived(Box::new(|walk| walk.jump((0, LOOPS - 1), SUMS)));
    e.vertex.table.borrow_mut().place("next_batch", next_batch);
}

fn panels<'c>(e: &Emitter<'c, '_>, product: Op, first: PointerValue<'c>, is_fast: bool) {
    let entry = |entry: ProductEntry| {
        e.declare(&product_worker_name(product, entry), None, &[])
            .as_global_value()
            .as_pointer_value()
    };
    let if_rows_reach = |(name, least): (&str, usize), deep: ProductEntry, otherwise| {
        let holds = e.argument(name, move |walk| (walk.extra(0) >= least as i64).into());
        let chosen = e.builder.build_select(e.is_set(holds), entry(deep), otherwise, "");
        chosen.built().into_pointer_value()
    };
    let (tall, long) =
        (UNROLLED * e.vertex.workers, most_resumed_rows(product) * e.vertex.workers + 1);
    let depth = if_rows_reach(("tall", tall), ProductEntry::Tall, entry(ProductEntry::Depth));
    let depth = if_rows_reach(("long", long), ProductEntry::Long, depth);
    let entries = [entry(ProductEntry::Batch), entry(ProductEntry::Column), depth];
    let load = load_weights_name(product, is_fast);
    level(e, 0, [first, entry(ProductEntry::First)], &entries, &load);
}

/// Says where the next panel is loaded from.
fn point_at<'c>(e: &Emitter<'c, '_>, weights: PointerValue<'c>) {
    let address = e.builder.build_ptr_to_int(weights, e.context.i32_type(), "").built();
    e.call("ipu.put", &[e.int(csr::CCCSLOAD.into()).into(), address.into()]);
}

/// Gives the weights' address past the last trip of the innermost loop.
fn level<'c>(
    e: &Emitter<'c, '_>,
    at: usize,
    first: [PointerValue<'c>; 2],
    entries: &[PointerValue<'c>; LOOPS],
    load: &str,
) -> PointerValue<'c> {
    let last = e.argument(&format!("last{at}"), move |walk| walk.count(at) - 1);
    let jump = || {
        e.argument(&format!("jump{at}"), move |walk| {
            // The innermost loop moves on while the workers start, and so after its last trip too.
            let past = if at + 1 < LOOPS { walk.stride(LOOPS - 1, WEIGHTS) } else { 0 };
            walk.jump((at, LOOPS), WEIGHTS) - past
        })
    };
    let (name, first) = (["batch", "column", "depth"][at], to_state(&first));
    let end = if at + 1 < LOOPS {
        let trip = |_, state: State<'c>| {
            let [weights, entry] = to_pointers(&state)[..] else { unreachable!("it has two") };
            to_state(&[level(e, at + 1, [weights, entry], entries, load)])
        };
        e.count_down_with(name, last, first, trip, |state| {
            let next = e.offset(state[0].into_pointer_value(), jump(), 1);
            point_at(e, next);
            to_state(&[next, entries[at]])
        })
    } else {
        let jump = jump();
        e.count_down(name, last, first, |_, state| {
            let [weights, entry] = to_pointers(&state)[..] else { unreachable!("it has two") };
            let next = e.offset(weights, jump, 1);
            e.call(load, &[]);
            e.run_workers(entry, || point_at(e, next));
            to_state(&[next, entries[at]])
        })
    };
    end[0].into_pointer_value()
}
