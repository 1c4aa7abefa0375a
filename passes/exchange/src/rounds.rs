//! Puts transfers into rounds, in each of which no tile sends twice or receives twice.
//!
//! That is to colour the edges of a bipartite graph. By König's theorem the busiest tile's count of
//! transfers is enough rounds, where a greedy choice ends with senders that wait for one receiver.

const FREE: u32 = u32::MAX;

/// The round of each `[sender, receiver]`. Earlier ones tend to get earlier rounds.
pub(crate) fn rounds(edges: &[[usize; 2]]) -> Vec<usize> {
    let senders = edges.iter().map(|it| it[0] + 1).max().unwrap_or(0);
    let nodes = senders + edges.iter().map(|it| it[1] + 1).max().unwrap_or(0);
    let ends = |edge: usize| [edges[edge][0], senders + edges[edge][1]];
    let mut degrees = vec![0; nodes];
    (0..edges.len()).flat_map(ends).for_each(|node| degrees[node] += 1);
    let count = degrees.into_iter().max().unwrap_or(0);
    // The edge that each node has in each round.
    let (mut taken, mut rounds) = (vec![FREE; nodes * count], vec![0; edges.len()]);
    for edge in 0..edges.len() {
        let [sender, receiver] = ends(edge);
        let free = |node: usize| (0..count).find(|round| taken[node * count + round] == FREE);
        let [own, other] = [sender, receiver].map(|it| free(it).expect("it has an edge to come"));
        // Swapping the two rounds along a path frees the sender's at the receiver too.
        let (mut node, mut round) = (receiver, own);
        while node != receiver || taken[node * count + own] != FREE {
            let next = taken[node * count + round];
            taken.swap(node * count + own, node * count + other);
            if next == FREE {
                break;
            }
            round = own + other - round;
            rounds[next as usize] = round;
            node = ends(next as usize).iter().sum::<usize>() - node;
        }
        rounds[edge] = own;
        [sender, receiver].iter().for_each(|node| taken[node * count + own] = edge as u32);
    }
    rounds
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn no_tile_is_twice_in_a_round_and_the_busiest_is_in_all() {
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..200 {
            let (tiles, count) = (rng.random_range(1..12), rng.random_range(1..80));
            let edges =
                (0..count).map(|_| [(); 2].map(|()| rng.random_range(0..tiles))).collect_vec();
            let rounds = super::rounds(&edges);
            let sides = [0, 1].map(|side| edges.iter().map(move |it| it[side]));
            assert!(sides.clone().into_iter().all(|side| side.zip(&rounds).all_unique()));
            let busiest = sides.into_iter().flat_map(|side| side.counts().into_values()).max();
            assert_eq!(rounds.iter().max().map(|last| last + 1), busiest);
        }
    }
}
