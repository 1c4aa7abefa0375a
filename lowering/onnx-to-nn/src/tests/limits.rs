use super::support::*;
use crate::{import, model::OPSETS, ops::OPS, proto::AttributeType};
use ipu_nn::{DType, Tensor};
use prost::Message;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const HUGE: i64 = 1 << 39;

#[test]
fn absurd_sizes_are_refused_before_they_are_allocated() {
    let (x, scalar) = (counting(&[1, 1, 4]), |value| ints(&[], &[value]));
    let with = |op, constants: &[&Tensor]| Case::single(19, op, &[&x], constants, &[]);
    Case::single(19, "Range", &[], &[&scalar(0), &scalar(HUGE), &scalar(1)], &[])
        .fails_with("all tables together may take");
    Case::single(19, "ConstantOfShape", &[], &[&list(&[HUGE, HUGE])], &[])
        .fails_with("has more than");
    with("Expand", &[&list(&[HUGE, 1, 1])]).fails_with("has more than");
    with("Tile", &[&list(&[1, 1, i64::MAX])]).fails_with("is not from 0 to");
    with("Pad", &[&list(&[0, 0, 0, 0, 0, HUGE]), &floats(&[], &[1.])]).fails_with("needs a table");
    Case::single(19, "MaxPool", &[&x], &[], &[int_list("kernel_shape", &[HUGE])])
        .fails_with("kernel_shape must be 1 numbers from 1 to 65536");
}

#[test]
fn a_large_fill_is_described_and_not_computed() {
    let graph = Case::single(19, "ConstantOfShape", &[], &[&list(&[HUGE])], &[]).import();
    assert!(graph.nodes().len() < 30);
    let error = ipu_reference::run(&graph, &[]).unwrap_err();
    assert!(error.message.contains("too large to compute on the host"), "{error}");
}

#[test]
fn subgraphs_that_nest_too_deep_are_refused() {
    let field = |tag, content: &[u8]| {
        let mut bytes = Vec::new();
        prost::encoding::bytes::encode(tag, &content.to_vec(), &mut bytes);
        bytes
    };
    // A graph has a node, which is an `If` and has an attribute, which has a graph.
    let branch = attribute("then_branch", AttributeType::Graph).encode_to_vec();
    let nest = |inner: Vec<u8>, _| {
        let attribute = [branch.clone(), field(6, &inner)].concat();
        field(1, &[field(4, b"If"), field(5, &attribute)].concat())
    };
    let case = Case::new(13);
    let bytes = [case.bytes(), field(7, &(0..3000).fold(Vec::new(), nest))].concat();
    let error = import(&case.write(&bytes), &case.options).unwrap_err();
    assert!(error.message.ends_with("subgraphs nest more than 8 deep"), "{error}");
}

#[test]
fn a_transform_whose_table_would_be_too_large_is_refused() {
    let length = ints(&[], &[HUGE]);
    Case::single(17, "DFT", &[&counting(&[1, 2, 1])], &[&length], &[]).fails_with("DFT: ");
    Case::single(17, "DFT", &[&counting(&[1, 4096, 1])], &[], &[]).fails_with("needs a table");
}

#[test]
fn an_op_needs_the_opset_that_brought_it() {
    Case::single(19, "Gelu", &[&counting(&[2])], &[], &[])
        .fails_with("Gelu: needs opset 20, but the model has 19");
}

#[test]
fn no_op_panics_on_operands_and_attributes_of_the_wrong_kind() {
    const NUMBERS: [i64; 14] = [0, 0, 1, 1, 1, 2, 2, 3, -1, -2, 1 << 16, HUGE, i64::MAX, i64::MIN];
    const INTS: [&str; 9] = [
        "axis",
        "group",
        "ceil_mode",
        "batch_dims",
        "num_outputs",
        "q_num_heads",
        "kv_num_heads",
        "to",
        "is_causal",
    ];
    const LISTS: [&str; 7] =
        ["axes", "kernel_shape", "pads", "strides", "dilations", "split", "perm"];
    let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(3);
    let mut imported = 0;
    for op in OPS.iter().cycle().take(40 * OPS.len()) {
        let rank = rng.random_range(0..5);
        let numbers = |rng: &mut rand_chacha::ChaCha8Rng, count: usize| -> Vec<i64> {
            (0..count).map(|_| *NUMBERS.choose(rng).unwrap()).collect()
        };
        let mut operands = Vec::new();
        for _ in 0..rng.random_range(1..5) {
            let length = *[rank, rank, rank, 1, 0, 2 * rank].choose(rng).unwrap();
            let shape: Vec<_> = match rng.random_bool(0.4) && !operands.is_empty() {
                true => vec![length],
                false => (0..length.min(4)).map(|_| rng.random_range(1..3)).collect(),
            };
            let dtype =
                *[DType::F32, DType::F32, DType::I64, DType::I64, DType::Bool].choose(rng).unwrap();
            operands.push(ints(&shape, &numbers(rng, shape.iter().product())).cast(dtype));
        }
        let mut attributes = Vec::new();
        for name in INTS {
            attributes.extend(rng.random_bool(0.1).then(|| int(name, numbers(rng, 1)[0])));
        }
        for name in LISTS {
            let length = rank.saturating_sub(2) * (1 + usize::from(name == "pads"));
            let chance = if op.name.contains("Pool") || op.name == "Conv" { 0.5 } else { 0.05 };
            attributes
                .extend(rng.random_bool(chance).then(|| int_list(name, &numbers(rng, length))));
        }
        let operands: Vec<_> = operands.iter().collect();
        let (inputs, constants) = operands.split_at(rng.random_range(0..2));
        let case = Case::single(
            rng.random_range(op.since..=*OPSETS.end()),
            op.name,
            inputs,
            constants,
            &attributes,
        );
        imported += usize::from(import(&case.write(&case.bytes()), &case.options).is_ok());
    }
    assert!(imported > 100, "only {imported} models were sound");
}
