//! Why each op runs as it does.

use crate::cost::Cost;
use crate::frontier::Found;
use crate::pins::name_of;
use crate::search::fresh_choices;
use crate::space::Space;
use crate::state::{Decision, State};
use crate::supply::Supply;
use crate::tasks::{Goal, Task, Tasks, Use};
use crate::types::Origin;
use itertools::Itertools;
use serde::Serialize;
use std::fmt;
use std::rc::Rc;

const RUNNERS_UP: usize = 3;

/// One op of a plan. Its figures are the planner's estimates.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// Of the op.
    #[serde(skip)]
    pub location: ipu_nn::Location,
    /// What a pin calls it.
    name: String,
    op: String,
    result: String,
    /// How many layers run it.
    trips: usize,
    pinned: bool,
    won: Way,
    /// The relayout that a pin adds, if the op cannot write its layout.
    then: Option<Way>,
    runners_up: Vec<RunnerUp>,
}

#[derive(Clone, Debug, Serialize)]
struct Way {
    /// As a pin gives it.
    grid: String,
    passes: usize,
    rounds: usize,
    layout: String,
    /// How each operand gets there.
    operands: Vec<String>,
    /// For one trip, with the operands' relayouts.
    cycles: u64,
    /// The tensors in use while it runs, and its weights.
    bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
struct RunnerUp {
    #[serde(flatten)]
    way: Way,
    why: String,
}

/// Goes through the plan again, and prices every choice that each op had at that point.
pub(crate) fn explain(space: &mut Space, tasks: &Tasks, found: &Found) -> Vec<Explanation> {
    let (mut state, mut explanations) = (State::default(), Vec::<Explanation>::new());
    for (index, (task, won)) in tasks.list.iter().zip(&found.decisions).enumerate() {
        if tasks.loops.iter().any(|one| one.body.start == index) {
            state.forget_conversions();
        }
        if task.goal == Goal::Compute {
            let (node, way) = (&tasks.graph[task.node], Way::of(space, task, &state, won));
            let choices = [
                fresh_choices(space, tasks, task, &found.budget),
                space.own_choices(task.kind, &state.current(task)),
            ];
            let others = choices
                .concat()
                .iter()
                .map(|choice| state.decide(space, task, choice, found.price, &found.budget))
                .collect_vec();
            let by_cycles =
                others.iter().sorted_by(|a, b| a.total.cycles.total_cmp(&b.total.cycles));
            let ways = by_cycles.map(|other| (Way::of(space, task, &state, other), other));
            let runners_up = ways
                .filter(|(other, _)| other.outline() != way.outline())
                .unique_by(|(other, _)| other.outline())
                .take(RUNNERS_UP)
                .map(|(other, decision)| RunnerUp {
                    why: why(&other, &decision.total, &way, task, found),
                    way: other,
                });
            explanations.push(Explanation {
                location: node.location.clone(),
                name: name_of(&tasks.graph, &tasks.origins, task.node),
                op: node.op.name(),
                result: node.ty.to_string(),
                trips: task.trips as usize,
                pinned: task.pin.is_some(),
                then: None,
                runners_up: runners_up.collect(),
                won: way,
            });
        }
        if let (Goal::Hold(_), Some(last)) = (task.goal, explanations.last_mut()) {
            let held = Way::of(space, task, &state, won);
            last.pinned = true;
            last.then = (held.layout != last.won.layout).then_some(held);
        }
        state = state.after(task, won);
    }
    explanations
}

fn why(other: &Way, total: &Cost, won: &Way, task: &Task, found: &Found) -> String {
    let excess = found.budget.excess(total, task.later_weights);
    match other.cycles.checked_sub(won.cycles) {
        Some(0) => "as fast".into(),
        Some(more) => format!("{more} cycles slower"),
        None if excess > 0.0 => {
            format!("{excess:.0} bytes over the {} that this plan may use", found.budget.bytes)
        }
        None => {
            let fewer = won.cycles - other.cycles;
            format!(
                "{fewer} cycles faster here, but the layout or memory that it leaves costs later ops more"
            )
        }
    }
}

impl Way {
    fn of(space: &Space, task: &Task, before: &State, decision: &Decision) -> Self {
        let choice = &decision.choice;
        let operand = |(one, supply): (&Use, &Option<Rc<Supply>>)| {
            let Some(supply) = supply else { return "in place".to_owned() };
            let source =
                match (one.origin, supply.home.map(|home| space.types.ty(home).layout.copies())) {
                    (Origin::Weight, Some(1)) => "stored once, ".into(),
                    (Origin::Weight, Some(copies)) => format!("stored {copies} times, "),
                    (_, Some(1)) => "sent once, ".into(),
                    (_, Some(copies)) => format!("sent {copies} times, "),
                    (_, None) => String::new(),
                };
            match supply.cost.cycles.round() {
                0.0 => format!("{source}in place"),
                cycles => format!("{source}moved in {cycles} cycles"),
            }
        };
        Self {
            grid: choice.grid(&space.types).iter().join("x"),
            passes: choice.passes(),
            rounds: choice.rounds.len(),
            layout: space.types.ty(choice.output).layout.to_string(),
            operands: task.operands.iter().zip(&decision.supplies).map(operand).collect(),
            cycles: ((decision.total.cycles - before.cost.cycles) / task.trips).round() as u64,
            bytes: (decision.working + decision.total.resident - before.cost.resident) as u64,
        }
    }

    fn outline(&self) -> (String, usize, usize) {
        (self.grid.clone(), self.passes, self.rounds)
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "grid {}", if self.grid.is_empty() { "1" } else { &self.grid })?;
        if self.passes > 1 {
            write!(f, " in {} passes", self.passes)?;
        }
        if self.rounds > 1 {
            write!(f, ", summed in {} rounds", self.rounds)?;
        }
        write!(f, ": {} cycles, {} bytes", self.cycles, self.bytes)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {} -> {}", self.name, self.op, self.result)?;
        if self.trips > 1 {
            write!(f, ", in each of {} layers", self.trips)?;
        }
        writeln!(
            f,
            "\n  {} {}",
            if self.pinned && self.then.is_none() { "pinned" } else { "won   " },
            self.won
        )?;
        writeln!(f, "         layout {}", self.won.layout)?;
        writeln!(f, "         operands: {}", self.won.operands.join("; "))?;
        if let Some(then) = &self.then {
            writeln!(f, "  pinned {then}, by a relayout to {}", then.layout)?;
        }
        self.runners_up
            .iter()
            .try_for_each(|other| writeln!(f, "  lost   {}; {}", other.way, other.why))
    }
}
