//! Writes the body of a repeat as a region.

use super::{Writer, at, build, look_up};
use crate::convert::repeat;
use crate::convert::{Value, write_location};
use ipu_nn::{Argument, Error, Graph, Location, Loop, Op};
use ipu_tile::{Program, Repeat, Storage};
use melior::ir::operation::OperationBuilder;
use melior::ir::{Block, BlockLike, BlockRef, Region, RegionLike, Type, ValueLike};

/// A repeat whose body is being written.
struct Open<'c> {
    dialect: &'static str,
    location: Location,
    region: Region<'c>,
    outer: BlockRef<'c, 'c>,
    operands: Vec<Value<'c>>,
}

impl<'c> Writer<'c, '_> {
    pub(super) fn nn_repeat(&mut self, graph: &Graph, rolled: &Loop) -> Result<(), Error> {
        let location = &graph[rolled.body.start].location;
        let mut open = self.open("nn", location);
        for (id, argument) in &rolled.arguments {
            let outside = self.nodes[graph[*id].operands[0]];
            let inside = match argument {
                Argument::Carried => self.argument(&mut open, vec![outside]),
                Argument::Sequence(members) => {
                    self.argument(&mut open, members.iter().map(|&id| self.nodes[id]).collect())
                }
                Argument::Fixed => outside,
            };
            self.nodes.push(inside);
        }
        for id in rolled.body.clone() {
            let scales = rolled.scales.get(&id).filter(|_| matches!(graph[id].op, Op::Cast(_)));
            self.node(graph, id, scales)?;
        }
        let (results, collected) = (
            &graph.nodes()[rolled.results.start..rolled.collected.end],
            rolled.collections().count(),
        );
        let leaving = rolled.results.clone().chain(rolled.collections().map(|it| it.start));
        let yielded: Vec<_> = leaving.map(|id| self.nodes[graph[id].operands[0]]).collect();
        let types =
            results.iter().map(|node| self.encoder.tensor_type(&node.ty, node.layout.as_ref()));
        let carried = rolled.arguments.iter().filter(|(_, it)| *it == Argument::Carried).count();
        let types: Result<Vec<_>, _> = types.collect();
        let results = types.and_then(|types| {
            self.close(open, rolled.trips, [carried, collected], &yielded, &types)
        });
        self.nodes.extend(results.map_err(at(location, "nn.repeat"))?);
        Ok(())
    }

    pub(super) fn tile_repeat(&mut self, program: &Program, repeat: &Repeat) -> Result<(), Error> {
        self.buffers_up_to(program, repeat.buffers.start)?;
        let values = |defined: &[Value<'c>], ids: &[usize]| {
            let values: Result<Vec<_>, _> =
                ids.iter().map(|&id| look_up(defined, "buffer", id)).collect();
            values.map_err(at(&repeat.location, "tile.repeat"))
        };
        let outside = self.buffers.clone();
        let mut open = self.open("tile", &repeat.location);
        for carried in &repeat.carried {
            let initial = values(&outside, &[carried.initial])?;
            self.buffers[carried.initial] = self.argument(&mut open, initial);
        }
        for members in &repeat.sequences {
            let current = self.argument(&mut open, values(&outside, members)?);
            self.buffers.push(current);
        }
        for (index, step) in program.steps[repeat.steps.clone()].iter().enumerate() {
            let scales = repeat.scales.iter().find(|(step, _)| *step == index);
            self.step(program, step, scales.map(|(_, table)| table))?;
        }
        self.buffers_up_to(program, repeat.buffers.end)?;

        let mut leaving: Vec<_> = repeat.carried.iter().map(|carried| carried.next).collect();
        for id in used_after(program, repeat) {
            if repeat.buffers.contains(&id) && !leaving.contains(&id) {
                leaving.push(id);
            }
        }
        let yielded = values(&self.buffers, &leaving)?;
        let types: Vec<_> = yielded.iter().map(ValueLike::r#type).collect();
        let results = self.close(open, repeat.trips, [repeat.carried.len(), 0], &yielded, &types);
        self.buffers[..outside.len()].copy_from_slice(&outside);
        for (id, result) in
            leaving.into_iter().zip(results.map_err(at(&repeat.location, "tile.repeat"))?)
        {
            self.buffers[id] = result;
        }
        Ok(())
    }

    fn open(&mut self, dialect: &'static str, location: &Location) -> Open<'c> {
        let region = Region::new();
        let outer = std::mem::replace(&mut self.block, region.append_block(Block::new(&[])));
        Open { dialect, location: location.clone(), region, outer, operands: Vec::new() }
    }

    fn argument(&self, open: &mut Open<'c>, operands: Vec<Value<'c>>) -> Value<'c> {
        let (ty, location) =
            (operands[0].r#type(), write_location(self.encoder.context, &open.location));
        open.operands.extend(operands);
        self.block.add_argument(ty, location)
    }

    fn close(
        &mut self,
        Open { dialect, location, region, outer, operands }: Open<'c>,
        trips: usize,
        carried_and_collected: [usize; 2],
        yielded: &[Value<'c>],
        results: &[Type<'c>],
    ) -> Result<Vec<Value<'c>>, String> {
        self.append(
            &format!("{dialect}.yield"),
            &location,
            yielded,
            self.encoder.attributes(),
            &[],
        );
        self.block = outer;
        // The builder only borrows its name, though its type does not say so.
        let name = format!("{dialect}.repeat");
        let op = OperationBuilder::new(&name, write_location(self.encoder.context, &location))
            .add_operands(&operands)
            .add_attributes(&repeat::write(self.encoder, trips, carried_and_collected)?.list)
            .add_results(results)
            .add_regions([region]);
        let op: crate::convert::Operation<'c> = self.block.append_operation(build(op));
        Ok((0..results.len()).flat_map(|index| op.result(index)).map(Value::from).collect())
    }
}

/// The buffers that later steps, views and repeats name.
fn used_after(program: &Program, repeat: &Repeat) -> Vec<usize> {
    let steps = program.steps[repeat.steps.end..].iter().flat_map(|step| step.action.buffers());
    let views =
        program.buffers[repeat.buffers.end..].iter().filter_map(|buffer| match buffer.storage {
            Storage::View(base) => Some(base),
            Storage::Own(_) => None,
        });
    let later = program.repeats.iter().filter(|other| other.steps.start >= repeat.steps.end);
    let carried = later.flat_map(|other| &other.carried).flat_map(|it| [it.initial, it.next]);
    steps.chain(views).chain(carried).collect()
}
