//! Every spelling of attention becomes the same ops.

use crate::support::{Builder, TARGET, checked, checked_with, fired, run_time_ops, without};
use ipu_machine::{DEFAULT_TARGET, Target};
use ipu_nn::Binary::{Add, Div, Mul};
use ipu_nn::{Graph, NodeId};
use ipu_ops::OpDefinition;
use ipu_ops::nn::Softmax;
use ipu_rewrite::{Chip, Options, Stop};
use rand::RngExt;

const LENGTH: usize = 5;
const HEADS: usize = 2;
const DEPTH: usize = 8;
const WIDTH: usize = HEADS * DEPTH;

/// The seed picks the spelling, which is the same in every layer.
fn model(seed: u64, layers: usize) -> Graph {
    let mut b = Builder::new(seed);
    let (batch, spelling) = (b.rng.random_range(1..3), b.rng.random());
    let (x, mask) = (b.input(&[batch, LENGTH, WIDTH]), b.input(&[batch, 1, 1, LENGTH]));
    let y = (0..layers).fold(x, |x, _| layer(&mut b, x, mask, spelling));
    b.finish(&[y])
}

fn layer(b: &mut Builder, x: NodeId, mask: NodeId, spelling: [bool; 4]) -> NodeId {
    let [is_joint, merges_heads, scales_both, scales_queries] = spelling;
    let batch = b.shape(x)[0];
    let projections = if is_joint {
        let flat = b.reshape(x, &[batch * LENGTH, WIDTH]);
        let all = b.linear(flat, 3 * WIDTH);
        let all = b.reshape(all, &[batch, LENGTH, 3 * WIDTH]);
        [0, 1, 2].map(|part| b.columns(all, part * WIDTH..(part + 1) * WIDTH))
    } else {
        [(); 3].map(|()| b.linear(x, WIDTH))
    };
    let [mut q, mut k, v] = projections.map(|y| {
        let y = b.reshape(y, &[batch, LENGTH, HEADS, DEPTH]);
        b.transpose(y, &[0, 2, 1, 3])
    });
    if merges_heads {
        k = b.reshape(k, &[batch * HEADS, LENGTH, DEPTH]);
        k = b.transpose(k, &[0, 2, 1]);
        k = b.reshape(k, &[batch, HEADS, DEPTH, LENGTH]);
    } else {
        k = b.transpose(k, &[0, 1, 3, 2]);
    }
    if scales_both {
        [q, k] = [q, k].map(|it| b.with_scalar(Mul, it, 0.125));
    } else if scales_queries {
        q = b.with_scalar(Mul, q, 1.0 / 64.0);
    }
    let mut scores = b.contract("abcd,abde->abce", q, k);
    if !scales_both && !scales_queries {
        scores = b.with_scalar(Div, scores, 64.0);
    }
    let scores = b.binary(Add, scores, mask);
    let shares = b.push(Softmax::along(3).into_op(), &[scores]);
    let y = b.contract("abcd,abde->abce", shares, v);
    let y = b.transpose(y, &[0, 2, 1, 3]);
    let y = b.reshape(y, &[batch, LENGTH, WIDTH]);
    let y = b.linear(y, WIDTH);
    let y = b.binary(Add, y, x);
    b.layer_norm(y, &[Mul, Add])
}

const REST: &str = "contract add softmax contract contract add add layer_norm";

#[test]
fn every_spelling_gives_one_form_in_every_layer() {
    let forms = [
        (Options::default(), "contract add slice slice slice"),
        (without("merge-products"), "contract add contract add contract add"),
    ];
    for seed in 0..40 {
        for (options, projections) in &forms {
            let (rewritten, report) = checked_with(&model(seed, 3), options, 1e-3);
            let expected = vec![format!("{projections} {REST}"); 3].join(" ");
            assert_eq!(run_time_ops(&rewritten).join(" "), expected, "seed {seed}");
            assert_eq!(report.stop, Stop::Saturated);
            let repeats = rewritten.ordered_for_repeats().repeats();
            assert_eq!(repeats.iter().map(|it| it.trips.len()).collect::<Vec<_>>(), [3]);
        }
    }
}

fn three_products(rows: usize) -> Graph {
    let mut b = Builder::new(0);
    let x = b.input(&[rows, 64]);
    let outputs = [(); 3].map(|()| b.linear(x, 64));
    b.finish(&outputs)
}

#[test]
fn products_whose_parts_are_moved_anyway_merge_at_any_size() {
    let mut b = Builder::new(0);
    let x = b.input(&[1024, 64]);
    let outputs = [(); 3].map(|()| b.linear(x, 64)).map(|it| b.transpose(it, &[1, 0]));
    let few_tiles = Target::named(DEFAULT_TARGET, Some(16)).unwrap();
    let rewritten =
        ipu_rewrite::rewrite(&b.finish(&outputs), &Options::default(), Chip::whole(&few_tiles));
    assert_eq!(fired(&rewritten.unwrap().1, "merge-products"), 1);
}

#[test]
fn products_merge_only_where_that_pays_and_there_is_room() {
    let merges = |rows, chip| {
        let report = ipu_rewrite::rewrite(&three_products(rows), &Options::default(), chip);
        fired(&report.unwrap().1, "merge-products")
    };
    let few_tiles = Target::named(DEFAULT_TARGET, Some(16)).unwrap();
    let mut little_memory = TARGET.clone();
    little_memory.memory.usable.end = little_memory.memory.usable.start + (64 << 10);
    assert_eq!(merges(1024, Chip::whole(&TARGET)), 1);
    assert_eq!(merges(1024, Chip::whole(&few_tiles)), 0, "slices cost more than launches");
    assert_eq!(merges(1024, Chip::whole(&little_memory)), 0);
}

#[test]
fn a_pinned_product_keeps_to_itself() {
    let graph = three_products(4);
    let products = |graph: &Graph| {
        let nodes = graph.nodes().iter().filter(|it| it.op.mnemonic() == "contract");
        nodes.map(|it| it.location.name().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let names = products(&graph);
    assert_eq!(products(&checked(&graph, 0.0).0), names[..1]);
    let options = Options { pinned: vec![names[1].clone()], ..Options::default() };
    assert_eq!(products(&checked_with(&graph, &options, 0.0).0), names);
}
