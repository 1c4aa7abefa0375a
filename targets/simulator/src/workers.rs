//! The host's threads: what each keeps for itself, and how they share a stretch's work.

use crate::exchange::Received;
use ipu_engine::Processor;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

/// How often a thread with nothing left to do gives way before it sleeps. To wake it would take
/// longer than many a stretch.
const PATIENCE: usize = 1000;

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

    fn own_place(&self) -> usize {
        rayon::current_thread_index().unwrap_or(0) % self.0.len()
    }

    pub fn own(&self) -> MutexGuard<'_, Worker> {
        lock(&self.0[self.own_place()])
    }

    /// Does the jobs on all threads, and gives the fault of the first that has one.
    ///
    /// Each thread starts on the same part every time, since its cache may still hold that.
    /// It then helps the others, from the ends of theirs.
    pub fn share<T: Send>(
        &self,
        jobs: Vec<T>,
        work: impl Fn(T, &mut Worker) -> Result<(), String> + Sync,
    ) -> Result<(), String> {
        let (threads, count) = (self.0.len(), jobs.len());
        let mut jobs = jobs.into_iter().enumerate();
        let part = |nth: usize| {
            let own = jobs.by_ref().take((nth + 1) * count / threads - nth * count / threads);
            Mutex::new(own.collect::<VecDeque<_>>())
        };
        let parts: Vec<_> = (0..threads).map(part).collect();
        let (left, faults) = (AtomicUsize::new(count), Mutex::new(Vec::new()));
        let take_part = || {
            let own = self.own_place();
            let next = || {
                let first = lock(&parts[own]).pop_front();
                first.or_else(|| {
                    (1..threads).find_map(|it| lock(&parts[(own + it) % threads]).pop_back())
                })
            };
            while let Some((place, job)) = next() {
                if let Err(why) = work(job, &mut self.own()) {
                    lock(&faults).push((place, why));
                }
                left.fetch_sub(1, Ordering::Relaxed);
            }
            let waits = (0..PATIENCE).take_while(|_| left.load(Ordering::Relaxed) > 0);
            waits.for_each(|_| std::thread::yield_now());
        };
        rayon::scope(|scope| {
            (1..threads.min(count)).for_each(|_| scope.spawn(|_| take_part()));
            take_part()
        });
        lock(&faults).drain(..).min().map_or(Ok(()), |first| Err(first.1))
    }

    pub fn forget_received(&self) {
        self.0.iter().for_each(|it| lock(it).received.clear());
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("the engine does not panic")
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn each_job_is_done_once_and_the_first_fault_is_given() {
        let random = &mut rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let target = ipu_machine::Target::named("ipu21", None).unwrap();
        let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        for (made_on, run_on) in [(1, 1), (2, 2), (3, 3), (8, 2), (2, 8)] {
            let (workers, pool) = (pool(made_on).install(|| Workers::new(&target)), pool(run_on));
            for count in 0..40 {
                let fails: Vec<_> = (0..count).map(|_| random.random_bool(0.1)).collect();
                let mut runs = vec![0; count];
                let jobs = runs.iter_mut().enumerate().collect();
                let outcome = pool.install(|| {
                    workers.share(jobs, |(job, runs), _| {
                        *runs += 1;
                        if fails[job] { Err(job.to_string()) } else { Ok(()) }
                    })
                });
                assert_eq!(runs, vec![1; count]);
                assert_eq!(outcome.err(), fails.iter().position(|&it| it).map(|it| it.to_string()));
            }
        }
    }
}
