//! What changed between two profiles.

use crate::{Filter, Group, Order, Profile, Row, Sort};
use ipu_table::{Cell, Table};
use itertools::Itertools;

fn change(before: u64, after: u64) -> [Cell; 3] {
    [before.into(), after.into(), Cell::Change(after as i64 - before as i64)]
}

impl Profile {
    /// Groups are paired by name. The largest change, either way, comes first.
    pub fn difference(&self, after: &Self, filter: &Filter, group: Group, order: Order) -> Table {
        let [old, new] = [self, after].map(|profile| profile.summary(filter, group).rows);
        let by_name = |a: &Row, b: &Row| match group {
            Group::Phase | Group::Tile => a.place.cmp(&b.place),
            _ => a.name.cmp(&b.name),
        };
        let pairs = old.into_iter().merge_join_by(new, by_name).enumerate();
        let mut pairs = pairs
            .map(|(place, pair)| (place, group.cell(pair.as_ref().into_left()), pair.or_default()))
            .collect_vec();
        order.apply(&mut pairs, |(place, _, (old, new))| {
            match order.sort.unwrap_or(Sort::Timeline) {
                Sort::Name => -(*place as f64),
                sort => (sort.rank(new) - sort.rank(old)).abs(),
            }
        });
        let rows = pairs.into_iter().map(|(_, name, (old, new))| {
            let figures = [
                change(old.timeline_cycles, new.timeline_cycles),
                change(old.work_cycles, new.work_cycles),
                change(old.samples as u64, new.samples as u64),
            ];
            [name].into_iter().chain(figures.into_iter().flatten()).collect()
        });
        let span = change(self.span, after.span);
        let percent = (self.span > 0).then(|| 100.0 * (after.span as f64 / self.span as f64 - 1.0));
        Table {
            title: format!(
                "span {} -> {} simulated cycles{}, on {} -> {} tiles",
                self.span,
                after.span,
                percent.map_or(String::new(), |percent| format!(" ({percent:+.1}%)")),
                self.tiles(),
                after.tiles()
            ),
            facts: ["span_before", "span_after", "span_change"].into_iter().zip(span).collect(),
            columns: vec![
                group.into(),
                "timeline_before",
                "timeline_after",
                "timeline_change",
                "work_before",
                "work_after",
                "work_change",
                "samples_before",
                "samples_after",
                "samples_change",
            ],
            rows: rows.collect(),
        }
    }
}
