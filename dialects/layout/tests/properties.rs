//! Random layouts and views, checked element by element.

use ipu_layout::{
    GROUP, GridDim, Lanes, Layout, Movement, Sharded, View, Window, keeps_groups, reshaped,
};
use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng as Rng;

fn random_layout(rng: &mut Rng, shape: &[usize], vector_axis: Option<usize>) -> Layout {
    let mut order = (0..shape.len()).collect_vec();
    order.shuffle(rng);
    let lanes = match vector_axis {
        None => Lanes::Spaced,
        Some(axis) if rng.random() => Lanes::Panels { axis, width: GROUP * rng.random_range(1..3) },
        Some(axis) => {
            order.sort_by_key(|&other| other == axis);
            Lanes::Rows
        }
    };
    let mut layout = Layout::on_one_tile(order, lanes);
    layout.grain.iter_mut().for_each(|grain| *grain *= rng.random_range(1..3));
    let mut grid = vec![GridDim::Copies(rng.random_range(1..3))];
    for (axis, extent) in shape.iter().enumerate() {
        let parts = rng.random_range(1..=extent.div_ceil(layout.grain[axis]).min(4));
        grid.push(GridDim::Split { axis, parts });
    }
    grid.extend(rng.random_bool(0.3).then_some(GridDim::Rotated));
    grid.shuffle(rng);
    layout.with_grid(grid)
}

fn random_shape(rng: &mut Rng) -> Vec<usize> {
    (0..rng.random_range(0..4))
        .map(|_| [1, 2, 3, 4, 7, 8, 12, 17][rng.random_range(0..8)])
        .collect()
}

fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    shape.iter().map(|&extent| 0..extent).multi_cartesian_product()
}

fn position(shape: &[usize], index: &[usize]) -> usize {
    shape.iter().zip(index).fold(0, |position, (extent, i)| position * extent + i)
}

/// A view, the destination's shape, and the source position of each destination element.
fn random_view(rng: &mut Rng, from: &[usize]) -> (View, Vec<usize>, Vec<Option<usize>>) {
    let count: usize = from.iter().product();
    match rng.random_range(0..5) {
        0 => {
            let divisors = (1..=count).filter(|d| count.is_multiple_of(*d)).collect_vec();
            let first = divisors[rng.random_range(0..divisors.len())];
            (View::Reshape, vec![first, count / first], (0..count).map(Some).collect())
        }
        1 => {
            let starts = from
                .iter()
                .map(|&extent| rng.random_range(0..extent) & !(rng.random_range(0..2) * 3))
                .collect_vec();
            let steps = from.iter().map(|_| [1, 1, 1, 2, -1][rng.random_range(0..5)]).collect_vec();
            let at = |axis: usize, i: usize| starts[axis] as i64 + i as i64 * steps[axis];
            let to = (0..from.len())
                .map(|axis| {
                    (0..).take_while(|&i| (0..from[axis] as i64).contains(&at(axis, i))).count()
                })
                .collect_vec();
            let source = |index: Vec<usize>| {
                Some(position(
                    from,
                    &index.iter().enumerate().map(|(axis, &i)| at(axis, i) as usize).collect_vec(),
                ))
            };
            let sources = indices(&to).map(source).collect();
            (View::Slice { starts, steps }, to, sources)
        }
        2 if !from.is_empty() => {
            let (axis, offset) =
                (rng.random_range(0..from.len()), [0, 3, 4][rng.random_range(0..3)]);
            let mut to = from.to_vec();
            to[axis] += offset + rng.random_range(0..2) * 5;
            let source = |mut index: Vec<usize>| {
                index[axis] = index[axis].checked_sub(offset).filter(|&i| i < from[axis])?;
                Some(position(from, &index))
            };
            let sources = indices(&to).map(source).collect();
            (View::Insert { axis, offset }, to, sources)
        }
        3 => random_windows(rng, from),
        _ => (View::Same, from.to_vec(), (0..count).map(Some).collect()),
    }
}

fn random_windows(rng: &mut Rng, from: &[usize]) -> (View, Vec<usize>, Vec<Option<usize>>) {
    let (mut windows, mut to) = (Vec::new(), Vec::new());
    for (axis, &extent) in from.iter().enumerate() {
        if rng.random() {
            let [stride, dilation, taps, positions] =
                [3, 2, 3, 6].map(|most| rng.random_range(1..=most));
            windows.push(Window { axis, stride, dilation, before: rng.random_range(0..3) });
            to.extend([taps, positions]);
        } else {
            to.push(extent);
        }
    }
    let source = |index: Vec<usize>| {
        let mut index = index.into_iter();
        let mut along = |axis: usize| {
            let Some(w) = windows.iter().find(|w| w.axis == axis) else { return index.next() };
            let padded = index.next()? * w.dilation + index.next()? * w.stride;
            padded.checked_sub(w.before).filter(|&i| i < from[axis])
        };
        Some(position(from, &(0..from.len()).map(&mut along).collect::<Option<Vec<_>>>()?))
    };
    let sources = indices(&to).map(source).collect_vec();
    assert_eq!(Window::leave_gaps(&windows, from, &to), sources.contains(&None));
    (View::Windows(windows), to, sources)
}

/// Each tile's shard of a tensor of 4-byte elements.
fn scatter(side: Sharded, values: &[u32]) -> Vec<Vec<u8>> {
    let tensor = values.iter().flat_map(|value| value.to_le_bytes()).collect_vec();
    let pack = |tile| {
        let shard = side.shard(tile);
        let mut stored = vec![0xff; shard.size * 4];
        shard.pack(side.shape, 4, &tensor, &mut stored);
        stored
    };
    (0..side.layout.tiles()).map(pack).collect()
}

/// Finds an element from the layout's definition, with none of the crate's arithmetic.
fn offset_by_definition(layout: &Layout, stored: &[usize], local: &[usize]) -> usize {
    let mut digits = layout.order.iter().map(|&axis| (local[axis], stored[axis])).collect_vec();
    match layout.lanes {
        Lanes::Rows => {}
        Lanes::Spaced => digits.push((0, GROUP)),
        Lanes::Panels { axis, width } => {
            digits[layout.order.iter().position(|&a| a == axis).unwrap()] =
                (local[axis] / width, stored[axis] / width);
            digits.push((local[axis] % width, width));
        }
    }
    digits.iter().fold(0, |offset, (digit, radix)| offset * radix + digit)
}

#[test]
fn shards_hold_each_element_once_per_copy_where_the_layout_says() {
    let rng = &mut Rng::seed_from_u64(1);
    for _ in 0..500 {
        let shape = random_shape(rng);
        let vector_axis = Some(rng.random_range(0..4)).filter(|&axis| axis < shape.len());
        let layout = random_layout(rng, &shape, vector_axis);
        assert_eq!(layout.to_string().parse(), Ok(layout.clone()));
        layout.check(&shape).unwrap();
        let side = Sharded { shape: &shape, layout: &layout };
        let values = (1..=shape.iter().product::<usize>() as u32).collect_vec();
        let mut holders = vec![0; values.len()];
        let mut gathered = vec![0; values.len() * 4];
        for (tile, stored) in scatter(side, &values).iter().enumerate() {
            let shard = side.shard(tile);
            assert!(shard.size <= side.largest_shard().size);
            shard.unpack(&shape, 4, stored, &mut gathered);
            for index in shard.ranges.iter().cloned().multi_cartesian_product() {
                let local =
                    index.iter().zip(&shard.ranges).map(|(i, range)| i - range.start).collect_vec();
                let at = offset_by_definition(&layout, &shard.stored, &local) * 4;
                assert_eq!(
                    stored[at..at + 4],
                    values[position(&shape, &index)].to_le_bytes(),
                    "{layout}"
                );
                holders[position(&shape, &index)] += 1;
            }
        }
        assert!(holders.iter().all(|&count| count == layout.copies()), "{layout}");
        assert_eq!(gathered, values.iter().flat_map(|value| value.to_le_bytes()).collect_vec());
    }
}

#[test]
fn a_movement_delivers_every_element_and_disturbs_no_other() {
    let rng = &mut Rng::seed_from_u64(2);
    let (mut whole_groups, mut in_place) = (0, 0);
    for _ in 0..3000 {
        let from_shape = random_shape(rng);
        let (view, to_shape, sources) = random_view(rng, &from_shape);
        view.check(&from_shape, &to_shape).unwrap();
        assert_eq!(view.to_string().parse(), Ok(view.clone()));
        let from_end = rng.random_range(1..4);
        let from_layout = random_layout(rng, &from_shape, from_shape.len().checked_sub(from_end));
        let to_end = if rng.random_ratio(1, 4) { rng.random_range(1..4) } else { from_end };
        let to_layout = random_layout(rng, &to_shape, to_shape.len().checked_sub(to_end));
        let from = Sharded { shape: &from_shape, layout: &from_layout };
        let to = Sharded { shape: &to_shape, layout: &to_layout };
        let context = format!("{from_shape:?} <{from_layout}> {view} {to_shape:?} <{to_layout}>");

        let source =
            scatter(from, &(1..=from_shape.iter().product::<usize>() as u32).collect_vec());
        let mut target = scatter(to, &vec![u32::MAX; sources.len()]);
        let movement = Movement::new(from, &view, to);
        let movement = if rng.random() { movement.exchanged() } else { movement };
        let lanes = if keeps_groups(from, &view, to) { GROUP } else { 1 };
        let mut copy = |from: (usize, usize), to: (usize, usize), length: usize| {
            assert!([from.1, to.1, length].iter().all(|n| n.is_multiple_of(lanes)), "{context}");
            target[to.0][to.1 * 4..][..length * 4]
                .copy_from_slice(&source[from.0][from.1 * 4..][..length * 4]);
        };
        let messages = movement.messages();
        for message in &messages.list {
            for (offset, run) in
                to.copy_offsets().into_iter().cartesian_product(&messages.patterns[message.pattern])
            {
                copy((message.from, run.from), (message.to + offset, run.to), run.length);
            }
        }
        for tile in 0..to_layout.tiles() {
            for nest in movement.local_pieces(tile) {
                nest.for_each(&mut |at| {
                    copy((tile, at[1] as usize), (tile, at[0] as usize), lanes)
                });
            }
        }

        let expected =
            sources.iter().map(|source| source.map_or(u32::MAX, |at| at as u32 + 1)).collect_vec();
        for (tile, stored) in target.iter().enumerate() {
            let wanted = expected.iter().flat_map(|value| value.to_le_bytes()).collect_vec();
            let mut found = wanted.clone();
            to.shard(tile).unpack(&to_shape, 4, stored, &mut found);
            assert_eq!(found, wanted, "{context}");
        }
        if matches!(view, View::Same | View::Reshape) && movement.is_in_place() {
            assert_eq!(source, scatter(to, &expected), "{context}");
            in_place += 1;
        }
        whole_groups += usize::from(lanes == GROUP);
    }
    assert!(whole_groups > 1000 && in_place > 50, "{whole_groups} {in_place}");
}

#[test]
fn a_reshaped_layout_leaves_every_element_where_it_is() {
    let (rng, mut regridded, mut rotated) = (&mut Rng::seed_from_u64(4), 0, 0);
    for _ in 0..100_000 {
        // Both shapes group the same factors.
        let factors = [(); 4].map(|()| [1, 2, 2, 3, 4, 8][rng.random_range(0..6)]);
        let [from, to] = [(); 2].map(|()| {
            let merge = |a, b| if rng.random() { Ok(a * b) } else { Err((a, b)) };
            factors.into_iter().coalesce(merge).collect_vec()
        });
        let vector_axis = from.len().checked_sub(rng.random_range(1..4));
        let mut layout = random_layout(rng, &from, vector_axis);
        if rng.random() {
            layout.order.sort_by_key(|&axis| {
                (layout.lanes == Lanes::Rows && Some(axis) == vector_axis, axis)
            });
        }
        let old = Sharded { shape: &from, layout: &layout };
        let Some(renamed) = reshaped(old, &to) else { continue };
        let context = format!("{from:?} <{layout}> to {to:?} <{renamed}>");
        renamed.check(&to).expect(&context);
        let values = (1..=from.iter().product::<usize>() as u32).collect_vec();
        let sides = [old, Sharded { shape: &to, layout: &renamed }];
        // An axis of extent 1 takes its padding with it, and the move is then a copy on each tile.
        let keeps_padding = sides.map(|it| it.largest_shard().size).iter().all_equal();
        let [before, after] = sides.map(|side| {
            let elements = |stored: &Vec<u8>| {
                let words = stored.chunks(4).map(|it| u32::from_le_bytes(it.try_into().unwrap()));
                words.filter(|it| keeps_padding || values.contains(it)).collect_vec()
            };
            scatter(side, &values).iter().map(elements).collect_vec()
        });
        assert_eq!(before, after, "{context}");
        let is_regridded = renamed.grid.len() != layout.grid.len();
        regridded += usize::from(is_regridded);
        let starts_late = |axis| layout.first_part(axis) > 0 && !to.contains(&from[axis]);
        rotated += usize::from(is_regridded && (0..from.len()).any(starts_late));
    }
    assert!(regridded > 20, "only {regridded} had cuts that split or merged");
    assert!(rotated > 2, "only {rotated} of those were rotated");
}

#[test]
fn layouts_meet_on_a_tile_if_one_holds_an_element_in_both() {
    let rng = &mut Rng::seed_from_u64(9);
    let outcomes = (0..3000).map(|_| {
        let shape = &random_shape(rng);
        let layouts = [0, 1].map(|_| random_layout(rng, shape, None));
        let [a, b] = layouts.each_ref().map(|layout| Sharded { shape, layout });
        let holds = |side: Sharded, tile, index: &[usize]| {
            side.shard(tile).ranges.iter().zip(index).all(|(range, at)| range.contains(at))
        };
        let mut tiles = 0..a.layout.tiles().min(b.layout.tiles());
        let meets =
            tiles.any(|tile| indices(shape).any(|it| holds(a, tile, &it) && holds(b, tile, &it)));
        assert_eq!(a.meets_on_a_tile(b), meets, "{shape:?}: {} and {}", a.layout, b.layout);
        meets
    });
    assert!(outcomes.filter(|meets| !meets).count() > 20);
}
