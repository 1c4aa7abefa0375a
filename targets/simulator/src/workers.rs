//! What each thread of the host keeps for itself.

use crate::exchange::Received;
use ipu_engine::Processor;
use std::sync::{Mutex, MutexGuard};

pub(crate) struct Worker {
    pub processor: Processor,
    /// Room for the addresses and the table of the call in hand.
    pub addresses: Vec<u32>,
    pub table: Vec<u32>,
    pub received: Received,
}

pub(crate) struct Workers(Vec<Mutex<Worker>>);

impl Workers {
    pub fn new(target: &ipu_machine::Target) -> Self {
        let worker = |_| {
            let (addresses, table, received) = Default::default();
            Mutex::new(Worker { processor: Processor::new(target), addresses, table, received })
        };
        Self((0..rayon::current_num_threads()).map(worker).collect())
    }

    pub fn own(&self) -> MutexGuard<'_, Worker> {
        lock(&self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()])
    }

    pub fn forget_received(&self) {
        self.0.iter().for_each(|it| lock(it).received.clear());
    }
}

fn lock(worker: &Mutex<Worker>) -> MutexGuard<'_, Worker> {
    worker.lock().expect("the engine does not panic")
}
