//! Migrates a package of version 1, which held LLVM IR and was priced by formulas.
//!
//! Its kernels are compiled, its calls become tables, and since both need room, it is placed again.
//! Its transfers are scheduled on real routes. Its layouts and weights stay. `testdata/Version1` has such files.

mod place;
mod stored;

use crate::code;
use ipu_package::{Action, Package};
use ipu_tile::{Call, Kernel, LOOPS};

/// More than any call on the largest tile that a target may have.
const MOST_TRIPS: u64 = 1 << 28;
/// More than any extent or stride on that tile.
const LARGEST_EXTRA: i32 = 1 << 24;

pub(crate) fn migrate(body: &[u8]) -> Result<Package, String> {
    let damaged = |why: String| format!("the package is damaged: {why}");
    let file: stored::File = postcard::from_bytes(body).map_err(|why| damaged(why.to_string()))?;
    let (mut package, kernels, launches) = file.parts().map_err(damaged)?;
    package.buffers.iter().try_for_each(|buffer| buffer.ty.check()).map_err(damaged)?;

    let mut codes = Vec::new();
    for (name, kernel) in &kernels {
        let is_sound = kernel.to_string().parse().as_ref() == Ok(kernel);
        is_sound.then_some(()).ok_or_else(|| damaged(format!("vertex {name:?} has no kernel")))?;
        let code = ipu_tile_to_llvm::code_of(kernel, &package.target)
            .map_err(|why| format!("vertex {name:?} {why}"))?;
        package.vertices.push(code::vertex(name, kernel, &code));
        codes.push(code);
    }
    let mut tables = vec![None; launches.len()];
    for step in &package.steps {
        let Action::Compute { vertex, launch, ref operands } = step.action else { continue };
        let sizes: Option<Vec<_>> =
            operands.iter().map(|&it| Some(package.buffers.get(it)?.ty.bytes_per_tile())).collect();
        let parts = kernels.get(vertex).zip(launches.get(launch)).zip(sizes);
        let sound = parts.filter(|(((_, kernel), calls), sizes)| {
            calls
                .variants
                .iter()
                .flatten()
                .all(|call| call.suits(kernel) && is_bounded(call, kernel, sizes))
        });
        let ((_, calls), _) = sound.ok_or_else(|| {
            damaged(format!("a step of {:?} does not match its buffers", step.name))
        })?;
        tables[launch].get_or_insert_with(|| code::launch(calls, &codes[vertex]));
    }
    package.launches = tables
        .into_iter()
        .collect::<Option<_>>()
        .ok_or_else(|| damaged("no step runs one of its launches".into()))?;
    package.check_references().map_err(damaged)?;
    for weight in &mut package.weights {
        package.buffers[weight.buffer].ty.saturate(&mut weight.shards);
    }
    package.check_transfers().map_err(damaged)?;
    for phase in &mut package.phases {
        *phase = ipu_exchange::scheduled(phase.moves().to_vec(), &package.target).into();
    }
    package.check_schedules().map_err(damaged)?;
    place::place(&mut package)?;
    package.verify().map_err(damaged)?;
    Ok(package)
}

/// Whether each trip starts within each operand, and all is small enough to be compiled.
fn is_bounded(call: &Call, kernel: &Kernel, sizes: &[usize]) -> bool {
    let trips = call.counts.iter().fold(1, |all, &count| u64::from(count).saturating_mul(all));
    let stays = |((&offset, strides), &size): ((&i32, &[i32; LOOPS]), &usize)| {
        let spans = call
            .counts
            .iter()
            .zip(strides)
            .map(|(&count, &stride)| i64::from(count - 1) * i64::from(stride));
        let (back, forth): (Vec<_>, Vec<_>) = spans.partition(|&span| span < 0);
        let ends = [back, forth].map(|spans| spans.iter().sum::<i64>() + i64::from(offset));
        ends.iter().all(|&end| usize::try_from(end).is_ok_and(|end| end < size))
    };
    let (extents, scales) = call.extras.split_at(kernel.first_scale_extra());
    // A look-up's table and a one-hot's axis span many tiles.
    let largest = if matches!(kernel, Kernel::Lookup { .. } | Kernel::OneHot { .. }) {
        i32::MAX
    } else {
        LARGEST_EXTRA
    };
    trips <= MOST_TRIPS
        && extents.iter().all(|extra| (0..=largest).contains(extra))
        && scales
            .iter()
            .all(|&scale| i8::try_from(scale).is_ok_and(|it| ipu_nn::F8_SCALES.contains(&it)))
        && call.offsets.iter().zip(&call.strides).zip(sizes).all(stays)
}
