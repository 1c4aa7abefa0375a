//! The machine that an experiment ran on.

use serde::{Deserialize, Serialize};
use std::env::{self, consts};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Platform {
    os: String,
    architecture: String,
    kernel: Option<String>,
    cpu: Option<String>,
    memory: Option<String>,
    cores: Option<usize>,
    rayon_num_threads: Option<String>,
}

impl Platform {
    pub fn of_this_machine() -> Self {
        let read = |path: &str| std::fs::read_to_string(path).ok();
        let field = |path: &str, key: &str| {
            let text = read(path)?;
            Some(
                text.lines()
                    .find(|line| line.starts_with(key))?
                    .split_once(':')?
                    .1
                    .trim()
                    .to_owned(),
            )
        };
        Self {
            os: consts::OS.into(),
            architecture: consts::ARCH.into(),
            kernel: read("/proc/sys/kernel/osrelease").map(|text| text.trim().into()),
            cpu: field("/proc/cpuinfo", "model name"),
            memory: field("/proc/meminfo", "MemTotal"),
            cores: std::thread::available_parallelism().ok().map(Into::into),
            rayon_num_threads: env::var("RAYON_NUM_THREADS").ok(),
        }
    }
}
