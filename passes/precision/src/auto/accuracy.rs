//! How far outputs are from those of the f32 program.

use super::Goal;
use crate::ranges::Ranges;
use ipu_nn::{Error, Graph, Location, Tensor};

/// The loss of an output that points the wrong way, or is not finite where it should be.
const WORST_LOSS: f64 = 2.0;
/// A row below this share of its output's largest value is f32's rounding, and has no direction.
const NOISE: f32 = 1e-6;

/// The search adds up losses, which works for a row and not for the worst of many. This bounds its work.
const MOST_RUNS: usize = 256;

/// One selected output of one sample.
struct Expected {
    sample: usize,
    output: usize,
    values: Vec<f32>,
    /// Of a row.
    width: usize,
}

impl Expected {
    /// The elements of a run of rows.
    fn run(&self) -> usize {
        (self.values.len() / self.width).div_ceil(MOST_RUNS) * self.width
    }

    fn runs(&self) -> usize {
        self.values.len().div_ceil(self.run())
    }

    /// That of the worst row in each run.
    fn losses(&self, found: &[f32]) -> Vec<f64> {
        let sizes = self.values.iter().filter(|it| it.is_finite()).map(|it| it.abs());
        let noise = NOISE * sizes.fold(0.0, f32::max);
        let worst = |(found, expected): (&[f32], &[f32])| {
            let rows = found.chunks(self.width).zip(expected.chunks(self.width));
            let counted = rows.filter(|(a, b)| !a.iter().chain(*b).all(|it| it.abs() <= noise));
            counted.map(|(found, expected)| loss(found, expected)).fold(0.0, f64::max)
        };
        found.chunks(self.run()).zip(self.values.chunks(self.run())).map(worst).collect()
    }
}

pub struct Judge<'a> {
    graph: &'a Graph,
    expected: Vec<Expected>,
}

impl<'a> Judge<'a> {
    /// Interprets each sample once, for the expected outputs and for every value's range.
    pub fn measure(
        graph: &'a Graph,
        samples: &[Vec<Tensor>],
        goal: &Goal,
    ) -> Result<(Self, Ranges), Error> {
        let refuse = |message: String| Err(Error::invalid(&Location::Unknown, message));
        let names: Vec<_> = graph.outputs.iter().map(|output| &output.name).collect();
        if let Some(unknown) = goal.outputs.iter().find(|name| !names.contains(name)) {
            return refuse(format!("there is no output {unknown:?}; the outputs are {names:?}"));
        }
        if !(-1.0..=1.0).contains(&goal.min_cosine) {
            return refuse(format!(
                "a cosine lies between -1 and 1, and {} does not",
                goal.min_cosine
            ));
        }
        if samples.is_empty() {
            return refuse("precision can be chosen only on at least one sample".into());
        }
        let is_selected =
            |output: &usize| goal.outputs.is_empty() || goal.outputs.contains(names[*output]);
        let selected: Vec<_> = (0..names.len()).filter(is_selected).collect();
        let mut expected = Vec::new();
        let all: Vec<_> = (0..graph.nodes().len()).collect();
        let ranges = Ranges::measure_with(graph, &all, samples, |sample, id, value| {
            for &output in selected.iter().filter(|&&output| graph.outputs[output].node == id) {
                let width =
                    value.ty().shape.iter().rfind(|&&extent| extent > 1).map_or(1, |it| *it);
                expected.push(Expected { sample, output, values: value.to_f32(), width });
            }
        })?;
        Ok((Self { graph, expected }, ranges))
    }

    /// One minus the cosine of the worst row, for each run of rows of each selected output of each sample.
    pub fn losses(&self, outputs: Option<&[Vec<Tensor>]>) -> Vec<f64> {
        let of = |it: &Expected| match outputs {
            Some(outputs) => it.losses(&outputs[it.sample][it.output].to_f32()),
            None => vec![WORST_LOSS; it.runs()],
        };
        self.expected.iter().flat_map(of).collect()
    }

    pub fn name_worst(&self, losses: &[f64]) -> String {
        let owners = self.expected.iter().flat_map(|it| std::iter::repeat_n(it, it.runs()));
        let worst = owners.zip(losses).max_by(|a, b| a.1.total_cmp(b.1));
        worst.map_or_else(String::new, |(it, _)| {
            format!("{:?} of sample {}", self.graph.outputs[it.output].name, it.sample)
        })
    }
}

/// An infinity or a NaN must be matched, and then counts for nothing.
fn loss(found: &[f32], expected: &[f32]) -> f64 {
    let [mut product, mut found_squares, mut expected_squares] = [0.0; 3];
    for (&a, &b) in found.iter().zip(expected) {
        if a.is_finite() && b.is_finite() {
            let (a, b) = (f64::from(a), f64::from(b));
            product += a * b;
            found_squares += a * a;
            expected_squares += b * b;
        } else if a != b && !(a.is_nan() && b.is_nan()) {
            return WORST_LOSS;
        }
    }
    match (found_squares == 0.0, expected_squares == 0.0) {
        (true, true) => 0.0,
        (false, false) => (1.0 - product / (found_squares * expected_squares).sqrt()).max(0.0),
        _ => 1.0,
    }
}
