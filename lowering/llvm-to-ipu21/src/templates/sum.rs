//! The loops that add partial sums eight at a time.
//!
//! A trip takes a turn for each term, and four to shift the sums out. Those four overlap the next
//! trip's first load, so the first trip's terms and the last one's sums stand apart.

/// The indent of a loop over the middle terms, which takes a turn for each.
pub(super) const INNER: &str = "    ";

const ADD: &str = "f16v8acc $a0:3";

/// The registers of [`WIDE_SUM`](crate::WIDE_SUM).
pub(super) struct Sum<'r>(pub &'r [String; 10]);

fn both(main: &str, aux: &str) -> String {
    format!("{{ {main}; {aux} }}")
}

/// The four shifts. What goes in is the next trip's first term, or else zeros.
fn shifts(takes_a_term: bool) -> [String; 4] {
    std::array::from_fn(|n| match takes_a_term {
        true => format!("f16v2gina $a{}, $a{n}, 0", n + 4),
        false => format!("f16v2gina $a{}, $azero, 0", n + 4),
    })
}

impl Sum<'_> {
    fn load(&self, is_last_term: bool) -> String {
        let [.., term_step, last_step, _, next, _, _] = self.0;
        let step = if is_last_term { last_step } else { term_step };
        format!("ld128step $a0:3, $mzero, {next}+=, {step}")
    }

    /// Of a trip's lower half and its upper.
    fn stores(&self) -> [String; 2] {
        let [.., store_step, _, out, _] = self.0;
        [("$a4:5", "1"), ("$a6:7", store_step)]
            .map(|(pair, step)| format!("st64step {pair}, $mzero, {out}+=, {step}"))
    }

    /// For any number of terms. All between the two `rpt` are bundles, so both bodies are aligned.
    pub fn counted(&self) -> Vec<String> {
        let [to, from, last, middle, .., next, out, left] = self.0;
        let ([lower, upper], [first, second, third, fourth]) = (self.stores(), shifts(false));
        let [middle_term, last_term] = [false, true].map(|it| both(&self.load(it), ADD));
        vec![
            format!("mov {next}, {from}"),
            self.load(false),
            format!("{{ rpt {middle}, 0; fnop }}"),
            format!("{INNER}{middle_term}"),
            last_term.clone(),
            format!("{{ add {left}, {last}, -1; {ADD} }}"),
            format!("{{ mov {out}, {to}; fnop }}"),
            format!("{{ brz {last}, 2f; {first} }}"),
            format!(
                "  1: {} // loop: 4 turns a trip, and 1 a term",
                both(&self.load(false), &second)
            ),
            format!("  {}", both(&lower, &third)),
            format!("  {{ rpt {middle}, 0; {fourth} }}"),
            format!("{INNER}{middle_term}"),
            format!("  {last_term}"),
            format!("  {}", both(&upper, ADD)),
            format!("  {{ brnzdec {left}, 1b; {first} }}"),
            format!("2: {second}"),
            both(&lower, &third),
            fourth,
            upper,
        ]
    }

    /// For so many terms. A trip has a turn fewer, since its first term goes in with the shifts.
    /// Gives what comes before a second trip, what runs only if there is one, and the end.
    pub fn unrolled(&self, terms: usize) -> [Vec<String>; 3] {
        let [to, from, last, .., next, out, left] = self.0;
        let ([lower, upper], [first, second, third, fourth]) = (self.stores(), shifts(true));
        let load = |term: usize| self.load(term + 1 == terms);
        let added = |from: usize| (from..terms).map(|term| both(&load(term), ADD));
        let mut start = vec![format!("mov {next}, {from}"), format!("mov {out}, {to}"), load(0)];
        start.extend(added(1).chain([both(&format!("brz {last}, 2f"), ADD)]));
        let mut trip = vec![both(&lower, &third), both(&load(1), &fourth)];
        trip.extend(added(2));
        let into_next = [both(&load(0), ADD), both(&upper, &first), both("nop", &second)];
        let bundles = trip.len() + into_next.len();
        let mut more = vec![
            load(0),
            both(&format!("add {left}, {last}, -1"), &first),
            second,
            format!(
                "{{ rpt {left}, {}; fnop }} // loop: {bundles} bundles, {bundles} turns a trip",
                bundles - 1
            ),
        ];
        more.extend(trip.iter().chain(&into_next).map(|line| format!("  {line}")));
        more.extend(trip.into_iter().chain([both(&upper, ADD)]));
        let [first, second, third, fourth] = shifts(false);
        [start, more, vec![format!("2: {first}"), second, both(&lower, &third), fourth, upper]]
    }
}
