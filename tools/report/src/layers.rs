//! What ops are called in a loop's later trips, and which layer of the model a name is of.
//!
//! A package has only the first trip's names for its ops, but every trip's for its weights.

use crate::NameInTrip;
use ipu_package::{Package, Repeat};
use std::collections::HashMap;

pub(crate) struct Names<'n> {
    from_source: NameInTrip<'n>,
    /// By a repeat's first step, a layer of its first trip and a trip: the layer in that trip.
    renumbered: HashMap<(usize, &'n str, usize), &'n str>,
}

impl<'n> Names<'n> {
    pub fn of(package: &'n Package, from_source: NameInTrip<'n>) -> Self {
        let layer = |buffer: usize| layer_in(&package.buffers[buffer].name);
        let mut renumbered = HashMap::new();
        for repeat in &package.repeats {
            for members in &repeat.sequences {
                let Some(first) = layer(members[0]) else { continue };
                for (trip, &member) in members.iter().enumerate() {
                    if let Some(later) = layer(member).filter(|later| *later != first) {
                        renumbered.entry((repeat.steps.start, first, trip)).or_insert(later);
                    }
                }
            }
        }
        Self { from_source, renumbered }
    }

    /// `None` unless it is known to differ from the first trip's `name`.
    pub fn in_trip(&self, name: &str, (repeat, trip): (&Repeat, usize)) -> Option<String> {
        let like_its_weights = || {
            let first = layer_in(name)?;
            let later = self.renumbered.get(&(repeat.steps.start, first, trip))?;
            Some(name.replace(first, later))
        };
        (self.from_source)(name, trip, repeat.trips)
            .or_else(like_its_weights)
            .filter(|it| it != name)
    }
}

/// The first numbered part of a path: `layer.3` of `/encoder/layer.3/Add`, or `block2` of `block2.fc.bias`.
pub(crate) fn layer_in(name: &str) -> Option<&str> {
    const SEPARATORS: [char; 2] = ['.', '/'];
    let is_digit = |it: char| it.is_ascii_digit();
    let (mut start, mut previous, mut ends_in_number) = (0, None, None);
    for part in name.split(SEPARATORS) {
        let end = start + part.len();
        match previous {
            Some(first) if !part.is_empty() && part.chars().all(is_digit) => {
                return Some(&name[first..end]);
            }
            // The last part is the op's own, as in `MatMul_7`.
            _ if end < name.len() && part.ends_with(is_digit) => {
                _ = ends_in_number.get_or_insert(part)
            }
            _ => {}
        }
        previous = (!part.is_empty()).then_some(start);
        start = end + 1;
    }
    ends_in_number
}
