//! `ipu generate`.

use crate::arguments::{Engine, Model, Passes, positive};
use crate::summary::Summary;
use crate::{files, model};
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use ipu_driver::npz::Arrays;
use ipu_driver::{
    Compiled, Compiler, Decoding, Ending, Generated, GenerationConfig, Generator, Request,
    Sampling, Session, Source, file_beside,
};
use ipu_nn::{Generation, Interface};
use ipu_simulator::Mode;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use tokenizers::{DecodeOptions, EncodeOptions, Override, Tokenizer};

const SHORTEST_CONTEXT: usize = 4;

#[derive(Args)]
pub struct Job {
    #[command(flatten)]
    pub model: Model,
    #[command(flatten)]
    pub passes: Passes,
    /// Hugging Face's tokenizer file [default: tokenizer.json beside the model]
    #[arg(long, value_name = "FILE")]
    tokenizer: Option<PathBuf>,
    /// The text to go on from, or that an encoder of text reads
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        required_unless_present = "inputs"
    )]
    prompt: Option<String>,
    /// Arrays for an encoder that does not read text
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// The most tokens to generate
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = positive)]
    new_tokens: usize,
    /// Draw each token, with the logits divided by this, from the --top-k likeliest or else 50 [default: greedy]
    #[arg(long, value_name = "T", value_parser = temperature)]
    temperature: Option<f32>,
    /// The same seed draws the same text
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A token's number or text to stop at, besides those of generation_config.json
    #[arg(long = "stop-token", value_name = "TOKEN")]
    stop_tokens: Vec<String>,
    /// How machine code is run. Both give the same bits and cycles [default: fast]
    #[arg(long)]
    engine: Option<Engine>,
    /// Watch every access to tile memory (slower)
    #[arg(long)]
    checked: bool,
}

fn temperature(text: &str) -> Result<f32, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|it| (0.0..f32::INFINITY).contains(it))
        .ok_or("expected a number of 0 or more")
}

struct Text(Tokenizer);

impl Text {
    fn read(job: &Job) -> Result<Self> {
        let beside = || file_beside(&job.model.path, "tokenizer.json");
        let path = job.tokenizer.clone().unwrap_or_else(beside);
        let bytes = files::read(&path).context("--tokenizer must name a tokenizer.json")?;
        let tokenizer = tokenizers::from_str(&encoding_rs::UTF_8.decode(&bytes).0);
        tokenizer
            .map(Self)
            .map_err(|why| anyhow!("{} is not a tokenizer.json: {why}", path.display()))
    }

    /// With `is_whole`, the tokenizer adds what starts or ends a text.
    fn tokens(&self, text: &str, is_whole: bool) -> Result<Vec<u32>> {
        let mut options = EncodeOptions::default();
        (options.add_special_tokens, options.padding, options.truncation) =
            (is_whole, Override::Off, Override::Off);
        let encodings = self
            .0
            .encode(text, &options)
            .wait()
            .map_err(|why| anyhow!("cannot tokenize {text:?}: {why}"))?;
        Ok(encodings.iter().flat_map(|it| it.ids()).copied().collect())
    }

    fn stop_token(&self, given: &str) -> Result<u32> {
        match (given.parse().ok().or(self.0.token_to_id(given)), &self.tokens(given, false)?[..]) {
            (Some(token), _) => Ok(token),
            (None, &[token]) => {
                let mut stream = self.0.decode_stream(Vec::new(), DecodeOptions::default());
                let spelt = stream.step(&[token]).ok().flatten().unwrap_or_default();
                ensure!(
                    spelt.trim() == given.trim(),
                    "--stop-token {given:?} is not in the vocabulary"
                );
                Ok(token)
            }
            (None, several) => {
                bail!("--stop-token {given:?} is {} tokens, and not one", several.len())
            }
        }
    }
}

fn compiled(
    compiler: &Compiler,
    job: &Job,
    arrays: Option<&Arrays>,
    request: &Request,
) -> Result<Compiled> {
    let (tokens, path) = (request.prompt.len(), job.model.path.display());
    ensure!(
        job.model.entries.is_empty(),
        "--entry is not for `generate`, which runs all the functions"
    );
    let source = Source { decoding: None, ..job.model.source(arrays) };
    let is_ir = source.is_model()
        && !source.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("onnx"));
    if source.is_model() && !is_ir || source.path.is_dir() {
        let positions = GenerationConfig::beside(&job.model.path)?.positions.unwrap_or(usize::MAX);
        let enough = tokens.saturating_add(job.new_tokens).min(positions).max(SHORTEST_CONTEXT);
        let usual = job.model.decoding(job.model.context.unwrap_or(enough));
        let decoding = Decoding {
            chunk: if tokens > 2 { usual.chunk } else { Some(1) },
            candidates: request.sampling.map(|it| it.top_k),
            prompt_length: Some(tokens),
            ..usual
        };
        return compile_decoder(compiler, source, decoding);
    }
    ensure!(
        !job.model.shapes_a_decoder(),
        "the decoder in {path} is fixed: --chunk, --cache and --encoder are for ONNX models"
    );
    let compiled = if is_ir {
        compiler.compile(compiler.read_all(&source)?)?
    } else {
        compiler.open(&source)?
    };
    if let (Some(own), Some(asked)) = (&compiled.pod.interface().generation, job.model.context) {
        ensure!(own.context == asked, "{path} has a context of {}, not {asked}", own.context);
    }
    Ok(compiled)
}

/// Unless a chunk is asked for, a decoder whose `prefill` does not fit beside its `step` does without.
fn compile_decoder(compiler: &Compiler, source: Source, decoding: Decoding) -> Result<Compiled> {
    let units =
        compiler.read_all(&Source { decoding: Some(decoding.clone()), ..source.clone() })?;
    let is_optional =
        decoding.chunk.is_none() && units.iter().any(|it| it.name == Generation::PREFILL);
    match compiler.compile(units) {
        Err(ipu_driver::Error::DoesNotFit(_)) if is_optional => {
            compile_decoder(compiler, source, Decoding { chunk: Some(1), ..decoding })
        }
        outcome => Ok(outcome?),
    }
}

pub fn generate(compiler: &Compiler, job: &Job, json: bool) -> Result<ExitCode> {
    let ((compiler, progress), mut summary) =
        (model::start(compiler, &job.passes), Summary::default());
    let (text, arrays) = (Text::read(job)?, job.inputs.as_deref().map(Arrays::read).transpose()?);
    let stop_tokens: Vec<_> =
        job.stop_tokens.iter().map(|it| text.stop_token(it)).collect::<Result<_>>()?;
    let mut request = Request {
        prompt: text.tokens(job.prompt.as_deref().unwrap_or_default(), arrays.is_none())?,
        new_tokens: job.new_tokens,
        sampling: Sampling::of(job.temperature, job.model.top_k, job.seed),
        stop_tokens: [stop_tokens, GenerationConfig::beside(&job.model.path)?.stop_tokens].concat(),
        ..Request::default()
    };
    ensure!(arrays.is_some() || !request.prompt.is_empty(), "the prompt has no tokens");
    let started = Instant::now();
    let compiled = compiled(&compiler, job, arrays.as_ref(), &request)?;
    summary.add_seconds("compile", started.elapsed());
    summary.advise_on_speed(&compiled);

    progress.show("loading");
    let (started, engine) = (
        Instant::now(),
        if job.engine == Some(Engine::Instructions) { Mode::INSTRUCTIONS } else { Mode::FAST },
    );
    let mut session = Session::with_mode(compiled, Mode { is_checked: job.checked, ..engine })?;
    let mut generator = Generator::new(&mut session)?;
    summary.add_seconds("load", started.elapsed());
    let ports = if generator.encodes_text() { &[] } else { generator.encoder_inputs() };
    match (&arrays, ports.first()) {
        (Some(arrays), Some(_)) => {
            request.encoder_inputs = arrays.select(ports, &Interface::default())?
        }
        (None, Some(port)) => bail!(
            "the encoder reads {:?}, and not {:?}; give it with --inputs",
            port.name,
            Generation::TOKENS
        ),
        (Some(_), None) => {
            bail!("--inputs is for an encoder that does not read text, and this model has none")
        }
        (None, None) => {}
    }

    // A token's spelling can depend on what comes before it.
    let before = if generator.encodes_text() { Vec::new() } else { request.prompt.clone() };
    let (mut stream, mut written) =
        (text.0.decode_stream(before, DecodeOptions::default()), String::new());
    progress.show("generating");
    let (started, mut progress, mut is_read) = (Instant::now(), Some(progress), Ok(true));
    let generated = generator.generate(&request, |token| {
        drop(progress.take_if(|_| !json));
        is_read = stream
            .step(&[token])
            .map_err(|why| anyhow!("cannot spell token {token}: {why}"))
            .and_then(|piece| {
                written.extend(piece.as_deref());
                files::stream(piece.as_deref().filter(|_| !json).unwrap_or_default())
            });
        if matches!(is_read, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    drop(progress);
    if !json && (generated.is_ok() || !written.is_empty()) {
        files::print("\n")?;
    }
    is_read?;
    summary.add_seconds("run", started.elapsed());
    let (generated, pod) = (generated?, &session.compiled().pod);
    describe(&mut summary, &request, generated.clone(), written);
    if !pod.functions.is_empty() {
        summary.add_chips(&generated.pace, &crate::summary::usages(pod)?, true);
        let seconds = generated.pace.latency_seconds();
        summary.add_line(format!(
            "with the transfers, latency about {:.3} ms: {:.0} tokens a second for one text, and a throughput of {:.0} steps with every chip busy",
            seconds * 1e3,
            seconds.recip(),
            generated.pace.runs_per_second()
        ));
    }
    if json {
        summary.print(json)?
    } else {
        summary.print_aside()
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(summary: &mut Summary, request: &Request, generated: Generated, text: String) {
    let Generated {
        tokens, ending, prefill_cycles, cycles_per_token, host_bytes_per_token, ..
    } = generated;
    summary.add_line(format!(
        "{} tokens: {prefill_cycles} simulated cycles to the first, then {cycles_per_token} and {host_bytes_per_token} bytes of host traffic for each",
        tokens.len()
    ));
    if ending == Ending::Context {
        summary.add_line(
            "the context is full, so the text ends here; a larger --context holds more".into(),
        );
    }
    for (key, value) in [
        ("prompt_tokens", request.prompt.clone().into()),
        ("tokens", tokens.into()),
        ("text", text.into()),
        ("ending", ending.to_string().into()),
        ("prefill_cycles", prefill_cycles.into()),
        ("cycles_per_token", cycles_per_token.into()),
        ("host_bytes_per_token", host_bytes_per_token.into()),
    ] {
        summary.add_finding(key, value);
    }
}
