//! Intermediate values: as further outputs of a graph, or read from a running package.

use crate::Compiled;
use crate::error::{Error, Result, require};
use ipu_mlir::{Body, Unit};
use ipu_nn::{DType, Output, Tensor, TensorType};
use ipu_simulator::{Failure, Mode, Observer, Place, Simulator};

/// Adds the result of each op in `names` to the outputs of an unplanned graph.
pub fn with_outputs(mut unit: Unit, names: &[String]) -> Result<Unit> {
    let Body::Graph(graph) = &mut unit.body else { return Ok(unit) };
    for name in names {
        if !graph.is_planned() && graph.outputs.iter().all(|output| output.name != *name) {
            let node =
                graph.nodes().iter().rposition(|it| it.location.label().as_ref() == Some(name));
            let node = node.ok_or_else(|| {
                Error::invalid(format!(
                    "no op is called {name:?}; one with no name goes by LINE:COLUMN"
                ))
            })?;
            graph.outputs.push(Output { name: name.clone(), node });
        }
    }
    Ok(unit)
}

struct Watcher<'a, F> {
    compiled: &'a Compiled,
    is_wanted: F,
    values: Vec<(Place, Tensor)>,
}

impl<F: Fn(&str) -> bool> Observer for Watcher<'_, F> {
    fn watches_values(&self) -> bool {
        true
    }

    fn wants(&self, place: &Place, _: &TensorType) -> bool {
        (self.is_wanted)(self.compiled.label(&place.op))
    }

    fn value(&mut self, place: Place, value: Tensor) {
        let op = self.compiled.label(&place.op).into();
        self.values.push((Place { op, ..place }, value));
    }
}

/// Runs `package`, and gives in order what the buffers of the wanted ops held.
pub fn observe(
    compiled: &Compiled,
    inputs: &[Tensor],
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<(Place, Tensor)>> {
    let mut watcher = Watcher { compiled, is_wanted, values: Vec::new() };
    match Simulator::load(&compiled.package, Mode::FAST)
        .map_err(Error::Fault)?
        .run_with(inputs, &mut watcher)
    {
        Err(Failure::Fault(fault)) => Err(Error::Fault(fault)),
        _ => Ok(watcher.values),
    }
}

impl Compiled {
    /// Runs it for the last value of each op in `names`. In a loop, later trips get `NAME@1`, `NAME@2` and so on.
    pub fn values_of(&self, names: &[&String], inputs: &[Tensor]) -> Result<Vec<(String, Tensor)>> {
        let values = observe(self, inputs, |op| names.iter().any(|name| *name == op))?;
        for name in names {
            require!(
                values.iter().any(|(place, _)| place.op == **name),
                "no buffer holds {name:?}: the op is unknown, fused, or in a later trip of a loop; dump it from the model"
            );
        }
        let named = values.into_iter().map(|(Place { op, trip, .. }, value)| {
            let value = if value.ty().dtype.is_f8() { value.cast(DType::F32) } else { value };
            (if trip == 0 { op } else { format!("{op}@{trip}") }, value)
        });
        Ok(named.collect::<std::collections::BTreeMap<_, _>>().into_iter().collect())
    }
}
