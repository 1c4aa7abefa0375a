//! List scheduling: whenever a sender is free, it takes the transfer that can
//! start first, and among those the one whose receivers have the most still to get.

use crate::{Traffic, pairs};
use ipu_target::Exchange;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// How many of its waiting transfers a sender considers at a time.
const WINDOW: usize = 32;

/// When each tile is next free to send, and to receive.
#[derive(Clone)]
pub(crate) struct Ports {
    send: Vec<u64>,
    receive: Vec<u64>,
}

/// The tiles that hold one destination shard. They always receive together.
struct Inbox {
    free: u64,
    remaining: u64,
}

struct Waiting {
    transfer: usize,
    inbox: usize,
    cycles: u64,
    lanes: [usize; 2],
}

impl Ports {
    pub fn new(tiles: usize) -> Self {
        Self { send: vec![0; tiles], receive: vec![0; tiles] }
    }

    /// When the last transfer so far has ended.
    pub fn end(&self) -> u64 {
        self.receive.iter().copied().max().unwrap_or(0)
    }

    pub fn schedule(&mut self, traffic: &mut Traffic, fabric: &Exchange) {
        let mut inboxes = Vec::new();
        let mut queues: Vec<Vec<Waiting>> = self.send.iter().map(|_| Vec::new()).collect();
        let (mut numbers, durations) = (0.., traffic.durations(fabric));
        for (inbox, transfers) in traffic.inboxes().enumerate() {
            let free =
                traffic.receivers(&transfers[0]).map(|tile| self.receive[tile]).max().unwrap_or(0);
            let mut remaining = 0;
            for (one, transfer) in transfers.iter().zip(&mut numbers) {
                let (cycles, lanes) = (durations.of(one), pairs::lanes(one));
                remaining += cycles;
                queues[one.sender as usize].push(Waiting { transfer, inbox, cycles, lanes });
            }
            inboxes.push(Inbox { free, remaining });
        }
        // Senders with long queues would otherwise all see the same receivers first.
        for (sender, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| !queue.is_empty())
        {
            let turn = sender * WINDOW % queue.len();
            queue.rotate_left(turn);
        }

        let mut loads: Vec<u64> =
            queues.iter().map(|queue| queue.iter().map(|one| one.cycles).sum()).collect();
        let mut ready: BinaryHeap<_> = (0..queues.len())
            .map(|sender| (Reverse(self.send[sender]), loads[sender], sender))
            .collect();
        while let Some((Reverse(now), _, sender)) = ready.pop() {
            let rank = |(index, one): (usize, &Waiting)| {
                let (inbox, [own, borrowed]) = (&inboxes[one.inbox], one.lanes);
                let start = inbox.free.max(now).max(self.send[own]).max(self.send[borrowed]);
                (start, Reverse(inbox.remaining), index)
            };
            let Some((mut next, _, index)) =
                queues[sender].iter().enumerate().rev().take(WINDOW).map(rank).min()
            else {
                continue;
            };
            if next == now {
                let chosen = queues[sender].swap_remove(index);
                traffic.transfers[chosen.transfer].start = now as u32;
                next += chosen.cycles;
                let inbox = &mut inboxes[chosen.inbox];
                *inbox = Inbox { free: next, remaining: inbox.remaining - chosen.cycles };
                loads[sender] -= chosen.cycles;
                chosen.lanes.iter().for_each(|&lane| self.send[lane] = next);
            }
            ready.push((Reverse(next), loads[sender], sender));
        }
        for (inbox, transfers) in inboxes.iter().zip(traffic.inboxes()) {
            traffic.receivers(&transfers[0]).for_each(|tile| self.receive[tile] = inbox.free);
        }
    }
}
