//! Draws one of the few tokens that the chip has found likeliest.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// How a token is drawn, where it is not always the likeliest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampling {
    /// It divides the logits.
    pub temperature: f32,
    /// So many of the likeliest take part.
    pub top_k: usize,
    /// The same seed gives the same text.
    pub seed: u64,
}

impl Sampling {
    /// How many candidates a package gives, unless it is compiled for more.
    pub const CANDIDATES: usize = 64;
    const USUAL_TOP_K: usize = 50;

    /// `None` if the likeliest token would always win, as it does with neither given.
    pub fn of(temperature: Option<f32>, top_k: Option<usize>, seed: u64) -> Option<Self> {
        let is_greedy = temperature.is_none() && top_k.is_none()
            || temperature == Some(0.0)
            || top_k == Some(1);
        let (temperature, top_k) = (temperature.unwrap_or(1.0), top_k.unwrap_or(Self::USUAL_TOP_K));
        (!is_greedy).then_some(Self { temperature, top_k, seed })
    }
}

pub(super) struct Sampler(Sampling, ChaCha8Rng);

impl Sampler {
    pub fn new(sampling: Sampling) -> Self {
        Self(sampling, ChaCha8Rng::seed_from_u64(sampling.seed))
    }

    /// A place among `logits`, which fall.
    pub fn draw(&mut self, logits: &[f32]) -> usize {
        let Self(Sampling { temperature, top_k, .. }, rng) = self;
        let weight =
            |&logit: &f32| libm::exp(f64::from(logit - logits[0]) / f64::from(*temperature));
        let weights: Vec<_> = logits.iter().take(*top_k).map(weight).collect();
        let mut left = rng.random::<f64>() * weights.iter().sum::<f64>();
        let is_drawn = |weight: &f64| {
            left -= weight;
            left < 0.0
        };
        weights.iter().position(is_drawn).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_drawn_in_their_softmax_shares() {
        let logits = [8f32, 4.0, 2.0, 1.0].map(|weight| 2.0 * weight.ln());
        let (mut sampler, mut counts) =
            (Sampler::new(Sampling { temperature: 2.0, top_k: 3, seed: 1 }), [0i32; 4]);
        (0..14_000).for_each(|_| counts[sampler.draw(&logits)] += 1);
        let near =
            counts.iter().zip([8000, 4000, 2000]).all(|(found, share)| (found - share).abs() < 200);
        assert!(near && counts[3] == 0, "{counts:?}");
    }
}
