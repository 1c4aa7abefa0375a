//! Schedules keep the fabric's rules, and take the cycles that they should.

use ipu_exchange::{Phase, Traffic};
use ipu_layout::{GridDim, Layout, View};
use ipu_nn::{DType, TensorType};
use ipu_target::Target;
use ipu_tile::BufferType;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng as Rng;

fn buffer(shape: [usize; 2], grid: &[GridDim]) -> BufferType {
    BufferType {
        tensor: TensorType::new(DType::F16, shape),
        layout: Layout::row_major(2).with_grid(grid.to_vec()),
    }
}

#[test]
fn no_tile_sends_or_receives_two_transfers_at_once() {
    let target = Target::named("ipu21", Some(216)).unwrap();
    let rng = &mut Rng::seed_from_u64(3);
    for _ in 0..100 {
        let shape = [rng.random_range(6..40), rng.random_range(24..300)];
        let mut random = || {
            let [a, b, c] = [(); 3].map(|()| rng.random_range(1..=6));
            let mut grid = [
                GridDim::Split { axis: 0, parts: a },
                GridDim::Split { axis: 1, parts: b },
                GridDim::Copies(c),
            ];
            grid.shuffle(rng);
            buffer(shape, &grid)
        };
        let moves =
            [(); 2].map(|()| Traffic::between(&random(), &View::Same, &random(), &target.exchange));
        let mut phase = Phase { moves: moves.into() };
        phase.schedule(&target);

        let finish = phase.finish_cycles(&target);
        let mut ports = vec![[Vec::new(), Vec::new()]; target.tiles];
        for traffic in &phase.moves {
            for transfer in &traffic.transfers {
                let words: u32 = traffic.runs(transfer).iter().map(|run| run.bytes / 4).sum();
                let busy = (transfer.start, transfer.start + (words >> u32::from(transfer.paired)));
                if transfer.paired {
                    ports[transfer.sender as usize ^ 1][0].push(busy);
                }
                ports[transfer.sender as usize][0].push(busy);
                traffic.receivers(transfer).for_each(|tile| ports[tile][1].push(busy));
                assert!(traffic.receivers(transfer).any(|tile| tile != transfer.sender as usize));
            }
        }
        for (tile, port) in ports
            .iter_mut()
            .enumerate()
            .flat_map(|(tile, both)| both.iter_mut().map(move |port| (tile, port)))
        {
            port.sort();
            assert!(port.windows(2).all(|pair| pair[0].1 <= pair[1].0));
            assert!(port.last().is_none_or(|last| u64::from(last.1) + 260 <= finish[tile]));
        }
    }
}

#[test]
fn an_all_gather_takes_its_payload_the_latency_and_the_barrier() {
    let target = Target::named("ipu21", Some(5)).unwrap();
    let from = buffer([4, 200], &[GridDim::Split { axis: 0, parts: 4 }]);
    let to = buffer([4, 200], &[GridDim::Copies(4)]);
    let mut phase =
        Phase { moves: vec![Traffic::between(&from, &View::Same, &to, &target.exchange)] };
    phase.schedule(&target);
    // Four multicasts of 100 words, two words a cycle; tile 4 only meets the barrier.
    assert_eq!(phase.finish_cycles(&target), [525, 525, 525, 525, 260]);
    // The phase, one long send, and four receives with their pointers.
    assert_eq!(phase.program_bytes(&target), [68, 68, 68, 68, 8]);
}

#[test]
fn only_copies_that_are_neighbours_receive_in_pairs() {
    let target = Target::named("ipu21", Some(8)).unwrap();
    let (rows, copies) = (GridDim::Split { axis: 0, parts: 2 }, GridDim::Copies(4));
    let length = |grid: &[GridDim]| {
        let from = buffer([8, 200], &[GridDim::Split { axis: 0, parts: 8 }]);
        let traffic =
            Traffic::between(&from, &View::Same, &buffer([8, 200], grid), &target.exchange);
        let mut phase = Phase { moves: vec![traffic] };
        phase.schedule(&target);
        phase.finish_cycles(&target).into_iter().max().unwrap() - 260 - 65
    };
    assert_eq!([length(&[rows, copies]), length(&[copies, rows])], [200, 400]);
}

#[test]
fn short_runs_are_bound_by_the_one_supervisor() {
    let target = Target::named("ipu21", Some(2)).unwrap();
    let from = buffer([400, 8], &[GridDim::Split { axis: 0, parts: 2 }]);
    let to = buffer([400, 8], &[GridDim::Split { axis: 1, parts: 2 }]);
    let mut phase =
        Phase { moves: vec![Traffic::between(&from, &View::Same, &to, &target.exchange)] };
    phase.schedule(&target);
    // Each tile sends 200 runs of two words and receives 200.
    assert_eq!(phase.finish_cycles(&target), [260 + 200 * (2 + 3); 2]);
}
