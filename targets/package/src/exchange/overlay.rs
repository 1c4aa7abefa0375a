//! The sizes of a program that is stored among the data, and copied into the overlay to run.

use ipu_machine::{ACCESS_BYTES, Target};

/// What a program takes in the overlay: every worker copies as much as the next.
pub fn copied_bytes(program_bytes: u32, target: &Target) -> u64 {
    u64::from(program_bytes).next_multiple_of(ACCESS_BYTES * target.workers as u64)
}

/// Room after the last stored program, for what a copy reads beyond its end.
pub fn slack_bytes(target: &Target) -> u64 {
    copied_bytes(1, target)
}
