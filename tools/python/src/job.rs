//! Work on threads of its own, so that Python can show its progress and give it up.

use crate::error::{Failure, Result};
use ipu_driver::Listener;
use ipu_mlir::Diagnostic;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// As a command's main thread has.
const STACK_BYTES: usize = 8 << 20;

type Outcome = Result<Box<dyn FnOnce(Python) -> PyResult<Py<PyAny>> + Send>>;

#[derive(Default)]
struct State {
    activity: String,
    share_done: Option<f64>,
    warnings: Vec<String>,
    printed: String,
    tokens: Vec<u32>,
    is_done: bool,
    outcome: Option<Outcome>,
}

/// What the work and its caller share.
#[derive(Default)]
pub struct Board {
    state: Mutex<State>,
    finished: Condvar,
    is_cancelled: AtomicBool,
}

impl Board {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count(&self, done: usize, all: usize) {
        self.state().share_done = Some(done as f64 / all as f64);
    }

    pub fn warn(&self, message: String) {
        self.state().warnings.push(message);
    }

    pub fn hand_over(&self, token: u32) {
        self.state().tokens.push(token);
    }

    /// For Python's stdout, which in a notebook is not the process's.
    pub fn print(&self, text: &str) {
        self.state().printed.push_str(text);
    }
}

impl Listener for Board {
    fn activity(&self, name: &str) {
        let mut state = self.state();
        (state.activity, state.share_done) = (name.into(), None);
    }

    fn diagnostic(&self, Diagnostic { location, message, .. }: &Diagnostic) {
        let place = location.label().map_or(String::new(), |op| format!("{op:?}: "));
        self.warn(format!("{place}{}", message.trim_end()));
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}

#[pyclass(frozen, generic, module = "ipu._native")]
pub struct Job(Arc<Board>);

impl Job {
    /// A pool that jobs shared would make each wait for the others, and would have no threads after a fork.
    pub fn start<T>(work: impl FnOnce(&Arc<Board>) -> Result<T> + Send + 'static) -> Result<Self>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build();
        let pool =
            pool.map_err(|why| Failure::internal(format!("cannot start a thread: {why}")))?;
        let board = Arc::<Board>::default();
        let job = Self(board.clone());
        pool.spawn(move || {
            let outcome: Outcome = match catch_unwind(AssertUnwindSafe(|| work(&board))) {
                Ok(Ok(value)) => Ok(Box::new(|py| value.into_py_any(py))),
                Ok(Err(failure)) => Err(failure),
                Err(panic) => {
                    let said = panic.downcast_ref::<String>().map(String::as_str);
                    let said = said.or(panic.downcast_ref().copied()).unwrap_or_default();
                    Err(Failure::internal(format!("the compiler has a bug: {said}")))
                }
            };
            let mut state = board.state();
            (state.is_done, state.outcome) = (true, Some(outcome));
            board.finished.notify_all();
        });
        Ok(job)
    }
}

#[pymethods]
impl Job {
    fn wait(&self, py: Python, seconds: f64) -> bool {
        let (board, time) = (&self.0, Duration::from_secs_f64(seconds));
        py.detach(|| {
            drop(board.finished.wait_timeout_while(board.state(), time, |it| !it.is_done));
            board.state().is_done
        })
    }

    fn progress(&self) -> (String, Option<f64>) {
        let state = self.0.state();
        (state.activity.clone(), state.share_done)
    }

    fn take_messages(&self) -> (String, Vec<String>) {
        let mut state = self.0.state();
        (std::mem::take(&mut state.printed), std::mem::take(&mut state.warnings))
    }

    fn take_tokens(&self) -> Vec<u32> {
        std::mem::take(&mut self.0.state().tokens)
    }

    fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    fn take_result(&self, py: Python) -> PyResult<Py<PyAny>> {
        let outcome = self.0.state().outcome.take();
        outcome.ok_or_else(|| Failure::internal("the job has no result"))??(py)
    }
}
