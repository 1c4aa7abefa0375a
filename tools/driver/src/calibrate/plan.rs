//! Writes a published MLP plan as a graph with layouts, in the planner's stead.
//!
//! - The host replicates the input. Weights are stored once, and multicast in each run.
//! - Tiles are numbered by rows, depth and columns, the last fastest. A published permutation of
//!   them is left out.
//! - `weight_home` is where stored weights may lie; `standard` allows either region. The product
//!   reads its copy from interleaved memory.
//! - The GELU has a vertex of its own, as it had on the card.
//! - Each round of a sum is an exchange and a sum. Later rounds first copy their terms beside the
//!   running sum. A result split that is not published is taken to be by rows.

use crate::calibrate::kernels::{check_fits, precision, product_layouts};
use crate::calibrate::measurements::{Parameters, Refusal, unsupported};
use ipu_layout::{GridDim, Layout, MemoryClass};
use ipu_machine::Target;
use ipu_nn::{DType, Graph, Location, NodeId, Op, Output, TensorType, Unary};
use ipu_tile::BufferType;

/// The names of the steps that exchange, in the order of a point's schedule lengths.
pub(crate) const PHASES: [&str; 4] =
    ["up weights", "up partials", "down operands", "down partials"];

/// How one product is spread over tiles.
struct Pins {
    /// Parts of the rows, the depth and the columns.
    grid: [usize; 3],
    /// Parts of each summed block's rows and columns.
    result_split: [usize; 2],
    weight_home: MemoryClass,
    remote_partials_per_round: usize,
}

struct Writer<'a> {
    graph: Graph,
    dtype: DType,
    target: &'a Target,
    /// The name of the nodes that come next.
    location: Location,
}

/// The planned graph. `notes` gains what had to be assumed.
pub(crate) fn mlp(
    point: Parameters,
    target: &Target,
    notes: &mut Vec<String>,
) -> Result<Graph, Refusal> {
    point.assume("workload", "mlp")?;
    point.assume("ops", vec!["gemm", "gelu", "gemm"])?;
    point.assume("blocks", 1)?;
    point.assume("bias", false)?;
    point.assume("weights_resident", true)?;
    point.assume("input_replicated_by_host", true)?;
    point.assume("host_io_included", false)?;
    let rows = point.optional::<usize>("batch")?.unwrap_or(1) * point.get::<usize>("tokens")?;
    let (width, hidden) = (point.get("width")?, point.get("hidden")?);
    let (up, down) = (Pins::of(point, "up", notes)?, Pins::of(point, "down", notes)?);
    if point.optional::<&str>("tile_mapping")?.is_some() {
        notes.push("its permutation of the tiles is left out".into());
    }

    let dtype = precision(point)?;
    let mut writer = Writer { graph: Graph::default(), dtype, target, location: Location::Unknown };
    let [streamed, ..] = up.layouts(dtype, target);
    let x = writer.load("x", [rows, width], streamed)?;
    let up_weights = writer.load_weights("up", [width, hidden], &up)?;
    let down_weights = writer.load_weights("down", [hidden, width], &down)?;
    let wide = writer.product(x, up_weights, &up, [PHASES[0], PHASES[1]])?;
    // It moves nothing, but keeps the GELU out of the sum's vertex, as in the plans that ran.
    let wide = writer.push(Op::Relayout, &[wide], writer.layout_of(wide))?;
    let active = writer.push(Op::Unary(Unary::GeluTanh), &[wide], writer.layout_of(wide))?;
    let node = writer.product(active, down_weights, &down, [PHASES[2], PHASES[3]])?;
    writer.graph.outputs.push(Output { name: "y".into(), node });
    Ok(writer.graph)
}

fn split(axis: usize, parts: usize) -> GridDim {
    GridDim::Split { axis, parts }
}

/// `layout` with a leading axis of terms, which is whole on each tile.
fn stacked(layout: &Layout) -> Layout {
    let mut taller = layout.clone();
    taller.grain.push(1);
    taller.order.insert(0, layout.rank());
    taller.transposed(&[2, 0, 1])
}

impl Pins {
    fn of(point: Parameters, name: &'static str, notes: &mut Vec<String>) -> Result<Self, Refusal> {
        let pins = point.group(name)?;
        let grid: [usize; 3] = [pins.get("grid_m")?, pins.get("grid_k")?, pins.get("grid_n")?];
        let result_split =
            match (pins.optional("result_split_m")?, pins.optional("result_split_n")?) {
                (None, None) => {
                    notes.push(format!("the {name} result is taken to be split by rows"));
                    [grid[1], 1]
                }
                (rows, columns) => [rows.unwrap_or(1), columns.unwrap_or(1)],
            };
        if result_split[0] * result_split[1] > grid[1] {
            return unsupported(format!("the {name} result has more parts than grid_k has tiles"));
        }
        let is_interleaved = pins.is_interleaved("weight_home")?;
        Ok(Self {
            grid,
            result_split,
            weight_home: if is_interleaved { MemoryClass::Interleaved } else { MemoryClass::Any },
            remote_partials_per_round: pins
                .optional("remote_partials_per_round")?
                .unwrap_or(grid[1]),
        })
    }

    /// The activations, the weights and the partial results, as the product wants them.
    /// Columns are fastest in the tiles' numbers, so the activations' copies are neighbours.
    fn layouts(&self, dtype: DType, target: &Target) -> [Layout; 3] {
        let ([m, k, n], [streamed, weights, result]) = (self.grid, product_layouts(dtype, target));
        let interleaved = |layout| Layout { class: MemoryClass::Interleaved, ..layout };
        let result = match k {
            1 => result.with_grid([split(0, m), split(1, n)]),
            _ => stacked(&result).with_grid([split(1, m), split(0, k), split(2, n)]),
        };
        [
            streamed.with_grid([split(0, m), split(1, k), GridDim::Copies(n)]),
            interleaved(weights.with_grid([GridDim::Copies(m), split(0, k), split(1, n)])),
            interleaved(result),
        ]
    }
}

impl Writer<'_> {
    fn push(&mut self, op: Op, operands: &[NodeId], layout: Layout) -> Result<NodeId, Refusal> {
        let node = self.graph.push_placed(op, operands, Some(layout.clone()), &self.location)?;
        if layout.tiles() > self.target.tiles {
            let (needed, tiles) = (layout.tiles(), self.target.tiles);
            return unsupported(format!("its grid needs {needed} tiles, of {tiles}"));
        }
        check_fits(&BufferType { tensor: self.graph[node].ty.clone(), layout }, self.target)?;
        Ok(node)
    }

    fn layout_of(&self, node: NodeId) -> Layout {
        self.graph[node].layout.clone().expect("the node is on tiles")
    }

    /// Weights arrive as inputs too: timing needs no values, and host transfers are free.
    fn load(&mut self, name: &str, shape: [usize; 2], layout: Layout) -> Result<NodeId, Refusal> {
        self.location = Location::Name(name.into());
        let input = Op::Input { name: name.into(), ty: TensorType::new(self.dtype, shape) };
        let on_host = self.graph.push(input, &[], &self.location)?;
        self.push(Op::Distribute, &[on_host], layout)
    }

    /// Weights are stored once: each block is cut along its depth, a part for each copy.
    fn load_weights(
        &mut self,
        name: &str,
        shape: [usize; 2],
        pins: &Pins,
    ) -> Result<NodeId, Refusal> {
        let ([m, k, n], [_, layout, _]) = (pins.grid, product_layouts(self.dtype, self.target));
        let pieces = (shape[0].div_ceil(layout.grain[0]) / k).clamp(1, m);
        let home = layout.with_grid([split(0, k * pieces), split(1, n)]);
        self.load(name, shape, Layout { class: pins.weight_home, ..home })
    }

    fn product(
        &mut self,
        x: NodeId,
        weights: NodeId,
        pins: &Pins,
        [operand_phase, partials_phase]: [&str; 2],
    ) -> Result<NodeId, Refusal> {
        let [streamed, stationary, computed] = pins.layouts(self.dtype, self.target);
        self.location = Location::Name(operand_phase.into());
        let operands = [
            self.push(Op::Relayout, &[x], streamed)?,
            self.push(Op::Relayout, &[weights], stationary)?,
        ];
        let axes = "mk,kn->mn".parse().map_err(Refusal::Unsupported)?;
        let partials = Some(pins.grid[1]).filter(|&terms| terms > 1);
        let result =
            self.push(Op::Contract { axes, partials, wide: false }, &operands, computed)?;
        self.location = Location::Name(partials_phase.into());
        if partials.is_some() { self.sum_in_rounds(result, pins) } else { Ok(result) }
    }

    /// The first round takes a term more than the others, in place of a running sum.
    fn sum_in_rounds(&mut self, partials: NodeId, pins: &Pins) -> Result<NodeId, Refusal> {
        let ([m, terms, n], [rows, columns]) = (pins.grid, pins.result_split);
        let [.., result] = product_layouts(self.dtype, self.target);
        let summed = result.with_grid([split(0, m * rows), split(1, n * columns)]);
        let (gathered, shape) = (stacked(&summed), self.graph[partials].ty.shape.clone());
        let of_terms = |count: usize| vec![count, shape[1], shape[2]];
        let gather = |writer: &mut Self, first: usize, count: usize| {
            let shape = of_terms(count.min(terms - first));
            let slice = Op::Slice { starts: vec![first, 0, 0], steps: vec![1; 3], shape };
            writer.push(slice, &[partials], gathered.clone())
        };
        let per_round = pins.remote_partials_per_round;
        let first_terms = gather(self, 0, per_round + 1)?;
        let mut sum = self.push(Op::SumPartials, &[first_terms], summed.clone())?;
        for first in (per_round + 1..terms).step_by(per_round) {
            let so_far = self.push(Op::Reshape { shape: of_terms(1) }, &[sum], gathered.clone())?;
            let more = gather(self, first, per_round)?;
            let all = self.push(Op::Concat { axis: 0 }, &[so_far, more], gathered.clone())?;
            sum = self.push(Op::SumPartials, &[all], summed.clone())?;
        }
        Ok(sum)
    }
}
