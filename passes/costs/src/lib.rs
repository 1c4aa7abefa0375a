//! What the passes ask of a back end. The lowerings answer, so no pass needs to import one.

mod rates;

pub use rates::{Rate, Rates};

use ipu_isa::convention::{Binding, CALL_SITE_BYTES};
use ipu_machine::Target;
use ipu_nn::{Error, Graph, Op};
use ipu_tile::{BufferType, Call, Compute, Geometry, Kernel, Program};
use std::sync::Arc;

/// What a kernel's machine code takes.
pub trait VertexCode: Send + Sync {
    /// Of a tile's memory, up to where the next can start.
    fn bytes(&self) -> u32;

    /// The size of each of its tables.
    fn table_bytes(&self) -> u32;

    /// The places in its tables that are not known until the call.
    fn bindings(&self) -> Vec<(usize, Binding)>;

    /// The turns of a trip of each innermost loop.
    fn loop_turns(&self) -> &[u64];

    /// How often the vertex is entered for one call: once, unless the call has to be regrouped.
    fn entries(&self, call: &Call) -> usize;

    /// Of a call, with its call sites. `fast_weights` says that a product's are in interleaved memory.
    fn cycles(&self, call: &Call, fast_weights: bool) -> u64;

    /// A call site and a table.
    fn call_bytes(&self) -> u32 {
        CALL_SITE_BYTES + self.table_bytes()
    }
}

/// Makes machine code of kernels.
pub trait BackEnd: Sync {
    /// The error completes "the vertex …".
    fn code_of(&self, kernel: &Kernel, target: &Target) -> Result<Arc<dyn VertexCode>, String>;

    /// The code of each of a program's vertices.
    fn codes_of(
        &self,
        program: &Program,
        target: &Target,
    ) -> Result<Vec<Arc<dyn VertexCode>>, Error>;

    /// The cycles of a tile that has the largest shard of every operand, with any weights in
    /// interleaved memory.
    fn worst_cycles(&self, step: Compute, target: &Target) -> Result<u64, String> {
        let code = self.code_of(step.kernel, target)?;
        Ok(step.busiest_calls().iter().map(|call| code.cycles(call, true)).sum())
    }
}

/// Chooses kernels for ops.
pub trait Lowering: Sync {
    /// For those kernels.
    fn back_end(&self) -> &dyn BackEnd;

    /// Checks that each op that must run on tiles has a kernel, and names one that has not.
    fn check(&self, graph: &Graph) -> Result<(), Error>;

    /// The kernel for one op on its own, or the rule that its layouts break.
    fn kernel_of(
        &self,
        op: &Op,
        inputs: &[&BufferType],
        output: &BufferType,
        target: &Target,
    ) -> Result<(Kernel, Geometry), String>;

    /// The program for a graph with layouts, in which ops may share a kernel.
    fn lower(&self, graph: &Graph, target: &Target) -> Result<Program, Error>;
}
