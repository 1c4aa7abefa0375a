//! A spinner or a bar on stderr, shown only on a terminal and cleared when dropped.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle, WeakProgressBar};
use ipu_driver::Listener;
use ipu_mlir::{Diagnostic, Severity};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

pub struct Progress(ProgressBar);

/// It may outlive the bar, which it then leaves alone.
struct Shown(WeakProgressBar);

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

impl Progress {
    pub fn start() -> Self {
        let progress = Self(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear));
        progress.show("");
        progress.0.enable_steady_tick(Duration::from_millis(100));
        progress
    }

    pub fn listener(&self) -> Arc<dyn Listener> {
        Arc::new(Shown(self.0.downgrade()))
    }

    pub fn show(&self, activity: impl Into<String>) {
        self.0.unset_length();
        self.0.set_style(style("{spinner} {elapsed} {wide_msg}"));
        self.0.set_message(activity.into());
    }

    /// Turns the spinner into a bar, until the next activity.
    pub fn count(&self, done: usize, all: usize) {
        if self.0.length().is_none() {
            self.0.set_length(all as u64);
            self.0.set_style(style("{elapsed} {msg} {wide_bar} {percent}%"));
        }
        self.0.set_position(done as u64);
    }

    /// Hides it while something else is printed.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }
}

impl Listener for Shown {
    fn activity(&self, name: &str) {
        self.0.upgrade().into_iter().for_each(|bar| Progress(bar).show(name));
    }

    fn diagnostic(&self, Diagnostic { severity, location, message }: &Diagnostic) {
        let label = if *severity == Severity::Warning { "warning: " } else { "" };
        let place = location.label().map_or(String::new(), |op| format!("{op:?}: "));
        // A closed stderr is no reason to stop.
        let print = || _ = writeln!(std::io::stderr(), "{label}{place}{}", message.trim_end());
        self.0.upgrade().unwrap_or_else(ProgressBar::hidden).suspend(print);
    }
}
