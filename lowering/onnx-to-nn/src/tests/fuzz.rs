//! Well-formed protobuf with senseless contents: every op, under random operands and attributes.
//!
//! `IPU_SEEDS=0..5000` runs more.

use super::support::*;
use crate::import;
use crate::model::OPSETS;
use crate::ops::{Entry, OPS};
use crate::proto::{Attribute, AttributeType};
use ipu_nn::{DType, Tensor, TensorType};
use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use tempfile::TempDir;

const STEPS: usize = 40;
const SMALL: [i64; 10] = [0, 0, 1, 1, 1, 2, 2, 3, -1, -2];
const HUGE: [i64; 6] = [i64::MAX, i64::MIN, i64::MAX / 2 + 1, 1 << 32, 1 << 40, -(1 << 32)];
const FLOATS: [f32; 9] = [0.0, 0.5, 1.0, 2.0, 3.0, -1.0, 1e30, f32::INFINITY, f32::NAN];

const INTS: &str = "allowzero antialias axis axis axis batch_dims ceil_mode count_include_pad end exclude_outside \
    exclusive fmod group is_causal keepdims kv_num_heads noop_with_empty_axes num_outputs q_num_heads \
    qk_matmul_output_mode reverse select_last_index start to transA transB upper value_int \
    bits block_size blocksize hidden_size ignore_index inverse k largest num_groups num_heads onesided p size";
const LISTS: &str = "axes dilations ends kernel_shape output_padding output_shape pads perm split starts strides value_ints";
const REALS: &str = "alpha beta cubic_coeff_a epsilon max min scale softcap value value_float";
const TEXTS: [(&str, &str); 6] = [
    ("approximate", "tanh none"),
    ("auto_pad", "SAME_UPPER SAME_LOWER VALID"),
    (
        "coordinate_transformation_mode",
        "align_corners asymmetric pytorch_half_pixel half_pixel_symmetric",
    ),
    ("keep_aspect_ratio_policy", "not_larger not_smaller"),
    ("mode", "constant edge reflect wrap nearest linear cubic"),
    ("nearest_mode", "floor ceil round_prefer_ceil"),
];

/// One node. Each operand is absent, or a value and whether it is an input.
#[derive(Clone, Debug)]
struct Sample {
    opset: i64,
    operands: Vec<Option<(Tensor, bool)>>,
    attributes: Vec<Attribute>,
    results: usize,
}

fn word(words: &'static str, rng: &mut ChaCha8Rng) -> &'static str {
    words.split_whitespace().collect_vec().choose(rng).unwrap()
}

fn integers(count: usize, rng: &mut ChaCha8Rng) -> Vec<i64> {
    let integer = |_| *if rng.random_ratio(1, 8) { &HUGE[..] } else { &SMALL }.choose(rng).unwrap();
    (0..count).map(integer).collect()
}

/// `like` is the shape of the first operand.
fn tensor(like: &[usize], rng: &mut ChaCha8Rng) -> Tensor {
    let shape = match rng.random_range(0..6) {
        0 => Vec::new(),
        1 => vec![*[0, 1, 1, 2, like.len(), 2 * like.len()].choose(rng).unwrap()],
        2 => like[rng.random_range(0..=like.len())..].to_vec(),
        3 => like.to_vec(),
        _ => (0..rng.random_range(1..=4))
            .map(|_| *[0, 1, 1, 2, 2, 2, 2, 3, 4].choose(rng).unwrap())
            .collect(),
    };
    let dtypes = [
        DType::F32,
        DType::F32,
        DType::F32,
        DType::I64,
        DType::I64,
        DType::I32,
        DType::F16,
        DType::Bool,
        DType::U32,
    ];
    let ty = TensorType::new(*dtypes.choose(rng).unwrap(), shape);
    match (ty.dtype.is_float(), ty.elements()) {
        (true, count) => {
            Tensor::from_f32(ty, &(0..count).map(|_| *FLOATS.choose(rng).unwrap()).collect_vec())
        }
        (false, count) => Tensor::from_i64(ty, &integers(count, rng)),
    }
}

fn any_attribute(rank: usize, rng: &mut ChaCha8Rng) -> Attribute {
    match rng.random_range(0..10) {
        0..=2 => int(word(INTS, rng), integers(1, rng)[0]),
        3..=6 => {
            let spatial = rank.saturating_sub(2);
            int_list(
                word(LISTS, rng),
                &integers(*[1, rank, spatial, 2 * spatial].choose(rng).unwrap(), rng),
            )
        }
        7 => float(word(REALS, rng), *FLOATS.choose(rng).unwrap()),
        8 => {
            let (name, values) = TEXTS.choose(rng).unwrap();
            text(name, word(values, rng))
        }
        _ => Attribute {
            t: Some(raw("", &tensor(&[1], rng))),
            ..attribute("value", AttributeType::Tensor)
        },
    }
}

impl Sample {
    /// Up to three operands that most ops would take, and what a few cannot do without.
    fn plausible(op: &Entry, rng: &mut ChaCha8Rng) -> Self {
        let x = counting(&[2, 2, 2, 2][..rng.random_range(1..=4)]);
        let rank = x.ty().rank();
        let x = if rng.random_ratio(1, 4) {
            x.cast(*[DType::Bool, DType::I64].choose(rng).unwrap())
        } else {
            x
        };
        let others = [
            x.clone(),
            x.clone(),
            list(&[0]),
            list(&vec![2; rank]),
            list(&vec![1; 2 * rank]),
            counting(&[2]),
        ];
        let mut operands = vec![Some((x, true))];
        operands.extend(
            (0..rng.random_range(0..3)).map(|_| Some((others.choose(rng).unwrap().clone(), false))),
        );
        let needed = match op.name {
            "AveragePool" | "LpPool" | "MaxPool" => {
                Some(int_list("kernel_shape", &vec![2; rank.saturating_sub(2)]))
            }
            "Cast" => Some(int("to", 1)),
            "DepthToSpace" | "SpaceToDepth" => Some(int("blocksize", 1)),
            "Einsum" => Some(text("equation", "...i,...i")),
            "GroupNormalization" => Some(int("num_groups", 2)),
            "LRN" => Some(int("size", 2)),
            "Concat" => Some(int("axis", 0)),
            _ => None,
        };
        let opset = rng.random_range(op.since..=*OPSETS.end());
        Self { opset, operands, attributes: Vec::from_iter(needed), results: 1 }
    }

    fn changed(&self, op: &Entry, rng: &mut ChaCha8Rng) -> Self {
        let mut next = self.clone();
        for _ in 0..rng.random_range(1..=3) {
            let like = next
                .operands
                .iter()
                .flatten()
                .next()
                .map_or(vec![2, 2, 3], |it| it.0.ty().shape.clone());
            match rng.random_range(0..12) {
                0 => next.opset = rng.random_range(op.since..=*OPSETS.end()),
                1 => next.results = rng.random_range(1..=3),
                2 => drop(next.operands.pop()),
                3 => drop(next.attributes.pop()),
                4..=6 => {
                    let new = any_attribute(like.len(), rng);
                    next.attributes.retain(|old| old.name != new.name);
                    next.attributes.push(new);
                }
                _ => {
                    let place = rng.random_range(0..=next.operands.len());
                    let is_input = rng.random_ratio(if place == 0 { 3 } else { 1 }, 4);
                    next.operands.resize(next.operands.len().max(place + 1), None);
                    next.operands[place] =
                        rng.random_ratio(9, 10).then(|| (tensor(&like, rng), is_input));
                }
            }
        }
        next
    }

    /// `None` if it is accepted, and otherwise why not.
    fn refusal(&self, op: &Entry, folder: &Rc<TempDir>) -> Option<String> {
        let (mut case, mut inputs, mut names) =
            (Case::in_folder(self.opset, Rc::clone(folder)), Vec::new(), Vec::new());
        for (place, operand) in self.operands.iter().enumerate() {
            names.push(operand.as_ref().map_or(String::new(), |_| format!("x{place}")));
            case = match operand {
                Some((value, true)) => {
                    inputs.push(value.clone());
                    case.input(&names[place], value)
                }
                Some((value, false)) => case.initializer(raw(&names[place], value)),
                None => case,
            };
        }
        let case = case.node(
            op.name,
            &names.join(","),
            &["y", "y1", "y2"][..self.results].join(","),
            &self.attributes,
        );
        match import(&case.write(&case.bytes()), &case.options) {
            Ok(graph) if graph.nodes().iter().all(|node| node.ty.elements() < 10_000) => {
                // An index may be out of range.
                _ = ipu_reference::run(&graph, &inputs);
                None
            }
            imported => imported.err().map(|error| error.message),
        }
    }
}

/// A random walk that keeps what is accepted.
#[test]
fn no_node_causes_a_panic() {
    let seeds = std::env::var("IPU_SEEDS").unwrap_or(format!("0..{}", 2 * OPS.len()));
    let (first, end): (usize, usize) =
        seeds.split("..").map(|it| it.parse().unwrap()).collect_tuple().unwrap();
    let (mut accepted, mut panicked) = (Vec::new(), Vec::new());
    let folder = Rc::new(TempDir::new().unwrap());
    for seed in first..end {
        let (op, rng) = (&OPS[seed % OPS.len()], &mut ChaCha8Rng::seed_from_u64(seed as u64));
        let mut sound: Option<Sample> = None;
        for _ in 0..STEPS {
            let sample = match &sound {
                Some(sound) => sound.changed(op, rng),
                None => Sample::plausible(op, rng),
            };
            match catch_unwind(AssertUnwindSafe(|| sample.refusal(op, &folder))) {
                Ok(None) => {
                    sound = Some(sample);
                    accepted.push(op.name);
                }
                Ok(Some(_)) => {}
                Err(_) => {
                    println!("seed {seed}: {} {sample:?}", op.name);
                    panicked.push(op.name);
                }
            }
        }
    }
    let (all, reached) = ((end - first) * STEPS, accepted.iter().unique().count());
    println!(
        "importer: {all} models, {} accepted, of {reached} ops, {} panics",
        accepted.len(),
        panicked.len()
    );
    assert!(panicked.is_empty(), "these ops panic: {:?}", panicked.iter().counts());
    assert!(end - first < OPS.len() || 2 * reached > OPS.len(), "only {reached} ops were accepted");
}
