//! Tokens from a decoder.

use crate::error::{Failure, Result};
use crate::job::Board;
use crate::model::feeds;
use ipu_driver::{Decoding, Generator, Listener, Request, Sampling, Session};
use pyo3::prelude::*;
use serde_json::json;
use std::ops::ControlFlow;
use std::path::PathBuf;

/// `ipu._generation.Decoder`.
#[derive(FromPyObject)]
pub struct Decoder {
    context: usize,
    chunk: Option<usize>,
    top_k: Option<usize>,
    caches: Vec<(String, String)>,
    encoder: Option<PathBuf>,
}

impl From<Decoder> for Decoding {
    fn from(Decoder { context, chunk, top_k, caches, encoder }: Decoder) -> Self {
        let candidates = Some(top_k.unwrap_or(0).max(Sampling::CANDIDATES));
        Self { context, chunk, candidates, caches, encoder, ..Self::default() }
    }
}

/// `ipu._generation.Prompt`.
#[derive(FromPyObject)]
pub struct Prompt {
    tokens: Vec<u32>,
    archive: Option<Vec<u8>>,
    new_tokens: usize,
    temperature: Option<f32>,
    top_k: Option<usize>,
    seed: u64,
    stop_tokens: Vec<u32>,
}

/// Gives the fields of `ipu.Generated`, as JSON.
pub fn generate(session: &mut Session, prompt: Prompt, board: &Board) -> Result<String> {
    session.compiled().require_calibrated()?;
    let mut generator = Generator::new(session)?;
    let ports = if generator.encodes_text() { &[] } else { generator.encoder_inputs() };
    let encoder_inputs = match (prompt.archive, ports.first()) {
        (Some(archive), Some(_)) => feeds(archive)?.select(ports, &Default::default())?,
        (None, None) => Vec::new(),
        (None, Some(port)) => {
            let message = format!("the encoder reads {:?}; give it in inputs", port.name);
            return Err(Failure::invalid(message));
        }
        (Some(_), None) => {
            return Err(Failure::invalid("the model has no encoder that reads arrays"));
        }
    };
    let request = Request {
        prompt: prompt.tokens,
        encoder_inputs,
        new_tokens: prompt.new_tokens,
        sampling: Sampling::of(prompt.temperature, prompt.top_k, prompt.seed),
        stop_tokens: prompt.stop_tokens,
    };
    board.activity("generating");
    let mut done = 0;
    let generated = generator.generate(&request, |token| {
        done += 1;
        board.count(done, request.new_tokens);
        board.hand_over(token);
        if board.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    let fields = json!({
        "tokens": generated.tokens,
        "ending": generated.ending.to_string(),
        "prefill_cycles": generated.prefill_cycles,
        "cycles_per_token": generated.cycles_per_token,
        "host_bytes_per_token": generated.host_bytes_per_token,
    });
    Ok(fields.to_string())
}
