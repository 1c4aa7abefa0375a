use ipu_alloc::*;
use rand::{RngExt, SeedableRng};

#[test]
fn placements_pass_the_checker() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut placed = 0;
    for _ in 0..2000 {
        let buffers = (0..12).map(|_| {
            let start = rng.random_range(0..10);
            Buffer {
                size: rng.random_range(0..20),
                alignment: rng.random_range(1..5),
                live: start..start + rng.random_range(1..6),
                within: rng.random_bool(0.2).then_some(64..128),
                tail: rng.random_range(0..3),
                pinned: rng.random_bool(0.02).then_some(72),
                ..Buffer::default()
            }
        });
        let problem = Problem {
            free: vec![3..30, 34..120],
            elements: vec![Elements { range: 0..128, bytes: 16 }],
            buffers: buffers.collect(),
            apart: vec![(0, 1), (1, 2), (3, 4), (0, 5)],
        };
        if let Answer::Placed(placement) = solve(&problem, 5).unwrap() {
            check(&problem, &placement.addresses).unwrap();
            placed += 1;
        }
    }
    assert!(placed > 1000, "{placed}");
}
