//! What the compiler asks of an op.

use crate::{Attribute, Attributes, Placement, Site};
use ipu_layout::GROUP;
use ipu_machine::Target;
use ipu_nn::{DType, Error, Graph, Location, NodeId, Op, Tensor, TensorType};
use ipu_tile::{Expr, Geometry, Kernel, RowProgram};
use std::any::Any;
use std::fmt::Debug;

/// A pure op. A value of the type is the op with its attributes.
///
/// Two values are the same op if their debug texts are equal, so derive `Debug`.
pub trait OpDefinition: Any + Debug + Send + Sync {
    /// As in the IR, with its dialect: `nn.softmax`.
    fn name() -> &'static str
    where
        Self: Sized;

    /// Reads an op whose result is declared as `result`.
    fn read(attributes: &dyn Attributes, result: &TensorType) -> Result<Self, String>
    where
        Self: Sized;

    /// What [`read`](Self::read) reads back.
    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        Vec::new()
    }

    /// The verifier: the type of the result, or the rule that the operands break.
    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String>;

    /// What the op means. The interpreter calls it, so it should share nothing with the vertex.
    fn evaluate(&self, operands: &[&Tensor], result: TensorType) -> Tensor;

    /// Refuses the values that it has no result for, such as an index that is out of range.
    fn check_values(&self, _operands: &[&Tensor]) -> Result<(), String> {
        Ok(())
    }

    /// For an op with several results, in order. A graph has a node for each, so a value of the type
    /// also says which result it stands for, and [`read`](Self::read) gives the first.
    fn all_results(&self) -> Vec<Op> {
        Vec::new()
    }

    /// The operand that its result equals, if there is one. `--canonicalize` and the rewrites then drop the op.
    fn fold(&self, _operands: &[&TensorType]) -> Option<usize> {
        None
    }

    /// How large its values get, from which `ipu-precision` knows if f16 is safe.
    fn range(&self) -> Range {
        Range::OfOperands
    }

    /// For an op that makes integers of floats, whether what comes before it may be narrowed all the same.
    fn is_approximate(&self) -> bool {
        false
    }

    /// Its cycles before it has a layout, by which rewrites choose among equal graphs.
    fn rough_cycles(&self, work: Work) -> f64 {
        work.in_passes(1, 2)
    }

    /// For an op that lowers to [`Lowering::Rows`], the axis of its rows. Elementwise work before
    /// its first operand, and a cast after it, may then share its vertex.
    fn row_axis(&self, _rank: usize) -> Option<usize> {
        None
    }

    /// The layout rule: the ways to lay the op over tiles. The planner prices each by the
    /// cycles of the vertex that it lowers to, and by the moves that its operands need.
    fn placements(&self, _site: &Site) -> Vec<Placement> {
        Vec::new()
    }

    /// The vertex for operands of these types. `result` may be the type of a fused cast, which
    /// an error turns down.
    fn lower(&self, _operands: &[DType], _result: DType) -> Result<Lowering, String> {
        Err("has no lowering".into())
    }

    /// In the place of a layout rule and a vertex, adds other ops that compute it, and gives the
    /// last. The planner plans those. They are not expanded in turn.
    fn expand(
        &self,
        _graph: &mut Graph,
        _operands: &[NodeId],
        _location: &Location,
    ) -> Result<Option<NodeId>, Error> {
        Ok(None)
    }

    /// The op, as a graph holds it.
    fn into_op(self) -> Op
    where
        Self: Sized,
    {
        crate::registry::wrap(self)
    }
}

/// What an op becomes in the tile dialect.
#[derive(Clone, Debug, PartialEq)]
pub enum Lowering {
    /// A vertex that evaluates an expression of the operands, element by element.
    Map(Expr),
    /// A vertex that runs a program along each row.
    Rows(RowProgram),
    /// LLVM IR that defines `@row`, as a [`WrittenKernel`](ipu_tile::WrittenKernel) has it. Its
    /// placements are [`Site::last_axis_whole`], and it has no row axis.
    Llvm(String),
    /// The same function, in a worker's assembly.
    Assembly(String),
    /// The tile dialect's own kernels. The first must suit every placement, and the fastest that
    /// suits one is taken.
    Kernels(Vec<Kernel>, Geometry),
}

/// How the size of an op's result follows from its operands'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Range {
    /// It is about as large as they are.
    OfOperands,
    /// It may be far larger, as a sum is, so it stays in f32.
    Statistic,
    /// It is small, whatever they are.
    Bounded,
    /// The first operand is normalised, so only the others matter.
    Normalised,
    /// It holds copies of its float operands, and computes nothing with them.
    Copied,
}

/// An op's tensors and the machine, before there is a layout or a precision.
#[derive(Clone, Copy, Debug)]
pub struct Work<'a> {
    /// Their types.
    pub operands: &'a [&'a TensorType],
    /// Its type.
    pub result: &'a TensorType,
    /// The machine.
    pub target: &'a Target,
}

impl Work<'_> {
    /// The cycles to read and widen the largest tensor in so many passes, and to spend `slots`
    /// more on each of its groups, if it were spread evenly over the tiles.
    pub fn in_passes(self, passes: u64, slots: u64) -> f64 {
        let (estimates, target) = (&self.target.estimates, self.target);
        let tensors = self.operands.iter().chain([&self.result]);
        let elements = tensors.map(|ty| ty.elements()).max().unwrap_or(0);
        let slots = passes * (1 + target.slots.f32.cast) + slots;
        (estimates.launch_cycles + passes * estimates.pass_cycles) as f64
            + elements as f64 * slots as f64 / (GROUP * target.tiles) as f64
    }
}
