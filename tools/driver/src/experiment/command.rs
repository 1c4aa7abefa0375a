//! Runs one command, and keeps all that it did.

use crate::experiment::record::Status;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

/// Of a longer log, the end is kept.
const LOG_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Execution {
    pub arguments: Vec<String>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// Why it did not start, or was stopped.
    pub problem: Option<String>,
    pub started_unix_seconds: f64,
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    pub stdout: String,
    pub stderr: String,
}

fn children_cpu_seconds() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN);
    usage.map_or(0.0, |it| (it.user_time() + it.system_time()).num_microseconds() as f64 / 1e6)
}

fn log(mut file: File) -> io::Result<String> {
    let skipped = file.metadata()?.len().saturating_sub(LOG_BYTES);
    let mut bytes = Vec::new();
    if skipped > 0 {
        bytes.extend(format!("[{skipped} bytes left out]\n").bytes());
    }
    file.seek(SeekFrom::Start(skipped))?;
    file.take(LOG_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

impl Execution {
    pub fn run(arguments: Vec<String>, folder: &Path, timeout: Duration) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut this =
            Self { arguments, started_unix_seconds: now.as_secs_f64(), ..Self::default() };
        if let Err(error) = this.watch(folder, timeout) {
            this.problem = Some(format!("could not be run: {error}"));
        }
        this
    }

    fn watch(&mut self, folder: &Path, timeout: Duration) -> io::Result<()> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let (started, cpu_before) = (Instant::now(), children_cpu_seconds());
        let mut child = Command::new(&self.arguments[0])
            .args(&self.arguments[1..])
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;
        while child.try_wait()?.is_none() && self.problem.is_none() {
            if started.elapsed() > timeout {
                self.problem = Some(format!("was stopped after {} s", timeout.as_secs()));
                child.kill()?;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        let status = child.wait()?;
        self.wall_seconds = started.elapsed().as_secs_f64();
        self.cpu_seconds = children_cpu_seconds() - cpu_before;
        (self.exit_code, self.signal) = (status.code(), status.signal());
        (self.stdout, self.stderr) = (log(stdout)?, log(stderr)?);
        Ok(())
    }

    /// If it did not succeed: how, and in a few words why.
    pub fn failure(&self) -> Option<(Status, String)> {
        let lines = || self.stderr.lines();
        let said = lines().find(|line| line.contains("error")).or(lines().next_back());
        let said = said.map_or(String::new(), |line| format!(": {line}"));
        match (&self.problem, self.exit_code) {
            (Some(problem), _) => Some((Status::Broken, problem.clone())),
            (None, Some(0)) => None,
            (None, Some(code)) => Some((Status::Failed, format!("exited with {code}{said}"))),
            (None, None) => {
                Some((Status::Failed, format!("died of signal {}{said}", self.signal.unwrap_or(0))))
            }
        }
    }
}
