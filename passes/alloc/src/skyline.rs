use crate::budget::Budget;
use crate::knob;
use crate::memory::{overlap, shifted};
use crate::model::Model;
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::Range;

const NONE: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct St {
    lb: u64,
    room: f64,
    blocked: bool,
}
struct Decision {
    block: usize,
    trail: usize,
    reason: Option<Vec<usize>>,
}
struct K {
    tol: f64,
    fails: f64,
    noise: f64,
    jump: bool,
    full: f64,
    sel: f64,
    ww: f64,
    wpow: f64,
    decay: f64,
    bump: f64,
    fit: f64,
    rule: f64,
    waste: f64,
    span: f64,
}

pub(crate) struct Skyline<'a> {
    m: &'a Model,
    st: Vec<St>,
    at: Vec<u64>,
    open: Vec<usize>,
    trail: Vec<(usize, St)>,
    stack: Vec<Decision>,
    conflict: Vec<bool>,
    ceil: Vec<u64>,
    ceilings: Vec<u64>,
    acc: Vec<f64>,
    level: Vec<f64>,
    limit: Vec<f64>,
    slack: Vec<f64>,
    count: Vec<f64>,
    weight: Vec<f64>,
    iw: Vec<f64>,
    prio: Vec<f64>,
    flush: Vec<usize>,
    rng: ChaCha8Rng,
    k: K,
    tol: f64,
    inflate: f64,
    pace: f64,
    noise_align: f64,
    best: Vec<u64>,
    best_left: f64,
    best_s: usize,
    nodes: u64,
    runs: u64,
    stale: u64,
    cur: Vec<u64>,
    cur_left: f64,
    cur_s: usize,
}

impl<'a> Skyline<'a> {
    pub fn new(m: &'a Model) -> Self {
        let n = m.blocks.len();
        let s = vec![0.; m.sections];
        let ceil = m.blocks.iter().map(|b| b.window().end).collect_vec();
        let mut ceilings = ceil.iter().copied().sorted().dedup().collect_vec();
        ceilings.pop();
        ceilings.truncate(3);
        let k = K {
            tol: knob("TOL", 0.2),
            fails: knob("FAILS", 30.),
            noise: knob("NOISE", 0.5),
            jump: knob("JUMP", 1.) > 0.,
            full: knob("FULL", 10.),
            sel: knob("SEL", 0.),
            ww: knob("WW", 1.),
            wpow: knob("WPOW", 1.),
            decay: knob("DECAY", 0.9),
            bump: knob("BUMP", 0.),
            fit: knob("FIT", 1.),
            rule: knob("RULE", -1.),
            waste: knob("WASTE", 0.),
            span: knob("SPAN", 1.),
        };
        Self {
            m,
            st: vec![St { lb: 0, room: 0., blocked: false }; n],
            at: vec![NONE; n],
            open: vec![],
            trail: vec![],
            stack: vec![],
            conflict: vec![false; n],
            ceil,
            ceilings,
            acc: s.clone(),
            level: s.clone(),
            limit: s.clone(),
            slack: s.clone(),
            count: s.clone(),
            weight: s,
            iw: vec![0.; n],
            prio: vec![0.; n],
            flush: vec![],
            rng: ChaCha8Rng::seed_from_u64(knob("SEED", 0.) as u64),
            k,
            inflate: 1.,
            pace: knob("PACE", 0.9)
                * (m.memory.bytes_in(0..u64::MAX) as f64 / m.peak() as f64 - 1.),
            tol: 0.,
            noise_align: 0.,
            best: vec![NONE; n],
            best_left: f64::MAX,
            best_s: 0,
            nodes: 0,
            runs: 0,
            stale: 0,
            cur: vec![NONE; n],
            cur_left: f64::MAX,
            cur_s: 0,
        }
    }

    fn legal(&self, j: usize, mut floor: u64) -> Option<u64> {
        let b = &self.m.blocks[j];
        'a: loop {
            floor = b.first_start(floor)?;
            for a in &b.apart {
                if self.at[a.other] != NONE
                    && let Some(end) = self
                        .m
                        .memory
                        .clash(shifted(&a.theirs, self.at[a.other]), shifted(&a.mine, floor))
                {
                    floor = end - a.mine.start;
                    continue 'a;
                }
            }
            return Some(floor);
        }
    }

    fn raise(&mut self, j: usize, floor: u64, blocked: bool) -> bool {
        let old = self.st[j];
        self.trail.push((j, old));
        let Some(lb) = self.legal(j, floor.max(old.lb)) else { return false };
        self.st[j] = St { lb, room: self.m.memory.bytes_in(lb..u64::MAX) as f64, blocked };
        true
    }

    fn above(&self, i: usize, a: u64, j: usize) -> Option<u64> {
        let (x, y) = (&self.m.blocks[i], &self.m.blocks[j]);
        if !overlap(&x.time, &y.time) {
            return None;
        }
        x.meetings(y).map(|(p, q)| (a + p.bytes.end).saturating_sub(q.bytes.start)).max()
    }

    fn place(&mut self, i: usize) -> Result<(), usize> {
        let a = self.st[i].lb;
        self.at[i] = a;
        self.open.retain(|&j| j != i);
        for p in 0..self.open.len() {
            let j = self.open[p];
            if let Some(f) = self.above(i, a, j)
                && (f > self.st[j].lb || self.st[j].blocked)
                && !self.raise(j, f, false)
            {
                return Err(j);
            }
        }
        for ap in &self.m.blocks[i].apart {
            let j = ap.other;
            if self.at[j] == NONE
                && self.legal(j, self.st[j].lb) != Some(self.st[j].lb)
                && !self.raise(j, 0, false)
            {
                return Err(j);
            }
        }
        Ok(())
    }

    fn block(&mut self, i: usize) -> Result<(), usize> {
        let b = &self.m.blocks[i];
        let mut f = self
            .open
            .iter()
            .filter(|&&j| j != i)
            .filter_map(|&j| self.above(j, self.st[j].lb, i))
            .min();
        if b.apart.iter().any(|a| self.at[a.other] == NONE) {
            let lb = self.st[i].lb;
            if let Some(e) = self.m.memory.elements_touched(lb..lb + 1).next() {
                f = Some(f.unwrap_or(u64::MAX).min(e.end));
            }
        }
        if f.is_some_and(|f| self.raise(i, f, true)) { Ok(()) } else { Err(i) }
    }

    fn undo(&mut self, d: &Decision) -> bool {
        let mut relevant = false;
        for (j, s) in self.trail.drain(d.trail..).rev() {
            self.st[j] = s;
            relevant |= self.conflict[j];
        }
        if d.reason.is_none() {
            self.at[d.block] = NONE;
            self.open.push(d.block);
        }
        relevant
    }

    fn bound(&mut self, budget: &mut Budget) -> Result<(), usize> {
        let st = &self.st;
        self.open.sort_by_key(|&i| std::cmp::Reverse(st[i].lb));
        budget.spend(40 * self.open.len() + 4 * self.m.sections);
        for c in 0..=self.ceilings.len() {
            let ceiling = self.ceilings.get(c).copied().unwrap_or(u64::MAX);
            let over = self.m.memory.bytes_in(ceiling..u64::MAX) as f64;
            self.acc.fill(0.);
            self.level.fill(f64::MAX);
            for (n, &i) in self.open.iter().enumerate() {
                if self.ceil[i] > ceiling {
                    continue;
                }
                let room = st[i].room - over;
                for p in &self.m.blocks[i].parts {
                    let size = p.size() as f64 * self.inflate;
                    let mut bad = false;
                    for a in &mut self.acc[p.time.clone()] {
                        *a += size;
                        bad |= *a > room;
                    }
                    budget.spend(p.time.len());
                    if bad {
                        let s = p.time.clone().find(|&s| self.acc[s] > room).unwrap();
                        self.conflict.fill(false);
                        for &j in &self.open[..=n] {
                            self.conflict[j] =
                                self.ceil[j] <= ceiling && self.m.blocks[j].time.contains(&s);
                        }
                        return Err(s);
                    }
                    if !st[i].blocked {
                        self.level[p.time.clone()].fill(st[i].lb as f64);
                        self.slack[p.time.clone()].fill(room);
                    }
                }
            }
        }
        Ok(())
    }

    fn choose(&mut self, budget: &mut Budget) -> Option<usize> {
        for s in 0..self.m.sections {
            self.slack[s] = (self.slack[s] - self.acc[s]).max(0.);
            self.limit[s] = self.level[s] + (self.slack[s] * self.tol).max(self.noise_align);
        }
        self.count.fill(0.);
        self.flush.clear();
        for &i in &self.open {
            if self.st[i].blocked {
                continue;
            }
            let lb = self.st[i].lb as f64;
            let b = &self.m.blocks[i];
            if b.parts.is_empty() {
                return Some(i);
            }
            let flush = b.parts.iter().all(|p| self.limit[p.time.clone()].iter().all(|&l| lb <= l));
            for p in &b.parts {
                budget.spend(p.time.len());
                if flush {
                    self.count[p.time.clone()].iter_mut().for_each(|c| *c += 1.);
                } else {
                    for (c, &l) in
                        self.count[p.time.clone()].iter_mut().zip(&self.level[p.time.clone()])
                    {
                        *c += if lb <= l { 1e9 } else { 0. };
                    }
                }
            }
            if flush {
                self.flush.push(i);
            }
        }
        let k = &self.k;
        let top = self.m.memory.bytes_in(0..u64::MAX) as f64;
        let key = |s: usize| {
            let w = 1. + k.ww * self.weight[s];
            match k.sel as u32 {
                0 => (self.count[s] + (self.slack[s] / top * 50.).min(4.)) / w,
                1 => self.level[s] + self.slack[s] / top / w,
                2 => (self.slack[s] / top + 0.002) / w,
                3 => (self.slack[s] / top + 0.002) * self.count[s] / w,
                4 => {
                    self.level[s] + (self.count[s] + (self.slack[s] / top * 50.).min(4.)) / w / 100.
                }
                6 => {
                    (self.count[s] + (self.slack[s] / top * 50.).min(4.)) / w
                        * if self.stack.last().is_some_and(|d| {
                            let t = &self.m.blocks[d.block].time;
                            t.start <= s + 1 && s <= t.end
                        }) {
                            0.5
                        } else {
                            1.
                        }
                }
                _ => self.count[s] / w,
            }
        };
        let s = (0..self.m.sections)
            .filter(|&s| self.count[s] > 0. && self.count[s] < 1e9)
            .min_by(|&a, &b| key(a).total_cmp(&key(b)))?;
        let score = |i: usize| {
            let b = &self.m.blocks[i];
            let lb = self.st[i].lb as f64;
            let t = &b.time;
            let mut v = self.prio[i];
            let top = lb + b.reach as f64;
            let mut fit = 0.;
            for (n, me) in [(t.start.wrapping_sub(1), t.start), (t.end, t.end - 1)] {
                let tol = self.limit[me] - self.level[me];
                match self.level.get(n) {
                    None => fit += 1.,
                    Some(&l) => {
                        if l > lb + tol {
                            fit += 1.;
                        }
                        if (l - top).abs() <= tol {
                            fit += k.wpow;
                        }
                    }
                }
            }
            v += k.fit * fit;
            v -= k.waste * (lb - self.level[s]) / (self.slack[s] + 1.);
            v
        };
        self.flush
            .iter()
            .copied()
            .filter(|&i| self.m.blocks[i].time.contains(&s))
            .max_by(|&a, &b| score(a).total_cmp(&score(b)))
    }

    fn restart(&mut self, budget: &mut Budget) -> bool {
        let m = self.m;
        let n = m.blocks.len();
        self.runs += 1;
        self.trail.clear();
        self.stack.clear();
        if self.best_left < self.cur_left {
            self.stale = 0;
        } else {
            self.stale += 1;
        }
        if self.best_left <= self.cur_left {
            self.cur.clone_from(&self.best);
            self.cur_left = self.best_left;
            self.cur_s = self.best_s;
        }
        self.best_left = f64::MAX;
        if self.stale as f64 >= self.k.full {
            self.cur.fill(NONE);
            self.cur_left = f64::MAX;
            self.stale = 0;
        }
        self.at.clone_from(&self.cur);
        // lift
        let w =
            (self.rng.random::<f64>().powi(2) * self.k.span * m.sections as f64 / 2.) as usize + 1;
        let window: Range<usize> = self.cur_s.saturating_sub(w)..self.cur_s + w;
        let placed =
            (0..n).filter(|&i| self.at[i] != NONE).sorted_by_key(|&i| self.at[i]).collect_vec();
        let inw = placed.iter().filter(|&&i| overlap(&m.blocks[i].time, &window)).collect_vec();
        let cut =
            if inw.is_empty() { 0 } else { self.at[*inw[self.rng.random_range(0..inw.len())]] };
        let mut lifted = vec![false; m.sections];
        for &i in &placed {
            let t = m.blocks[i].time.clone();
            if (self.at[i] >= cut && overlap(&t, &window)) || lifted[t.clone()].contains(&true) {
                lifted[t].fill(true);
                self.at[i] = NONE;
            }
        }
        self.open = (0..n).filter(|&i| self.at[i] == NONE).collect();
        let mut floor = vec![0; m.sections];
        for &i in &placed {
            if self.at[i] != NONE {
                for p in &m.blocks[i].parts {
                    floor[p.time.clone()]
                        .iter_mut()
                        .for_each(|f| *f = (self.at[i] + p.bytes.end).max(*f));
                }
            }
        }
        budget.spend(200 * n);
        self.weight.iter_mut().for_each(|w| *w *= self.k.decay);
        self.iw.iter_mut().for_each(|w| *w *= self.k.decay);
        self.inflate = 1. + self.pace * (1. - self.rng.random::<f64>().powf(knob("PP", 2.)));
        self.tol = self.k.tol * self.rng.random::<f64>();
        self.noise_align =
            m.blocks.iter().map(|b| b.alignment - 1).filter(|&a| a < 256).max().unwrap_or(0) as f64;
        let rule = if self.k.rule < 0. { self.rng.random::<f64>() } else { self.k.rule };
        for p in 0..self.open.len() {
            let j = self.open[p];
            let b = &m.blocks[j];
            self.prio[j] = (b.time.len() as f64).ln()
                + rule * (b.reach as f64).ln()
                + self.k.noise * self.rng.random::<f64>()
                + self.k.bump * self.iw[j];
            let f = b
                .parts
                .iter()
                .map(|p| floor[p.time.clone()].iter().max().unwrap().saturating_sub(p.bytes.start))
                .max()
                .unwrap_or(0);
            self.st[j].lb = 0;
            if !self.raise(j, f, false) {
                return false;
            }
        }
        true
    }

    pub fn search(&mut self, budget: &mut Budget) -> Option<Vec<u64>> {
        while !budget.is_spent() {
            if !self.restart(budget) {
                continue;
            }
            let mut fails = 0.;
            let mut step: Result<(), usize> = Ok(());
            'run: while fails < self.k.fails {
                self.nodes += 1;
                let s = match step {
                    Err(j) => {
                        self.conflict.fill(false);
                        self.conflict[j] = true;
                        let t: &Range<usize> = &self.m.blocks[j].time;
                        t.start.midpoint(t.end)
                    }
                    Ok(()) if self.open.is_empty() => {
                        if knob("V", 0.) > 0. {
                            eprintln!("nodes {} runs {}", self.nodes, self.runs);
                        }
                        return Some(self.at.clone());
                    }
                    Ok(()) => match self.bound(budget) {
                        Err(s) => s,
                        Ok(()) => {
                            if let Some(i) = self.choose(budget) {
                                self.stack.push(Decision {
                                    block: i,
                                    trail: self.trail.len(),
                                    reason: None,
                                });
                                step = self.place(i);
                                continue;
                            }
                            self.conflict.fill(true);
                            self.m.blocks[self.open[0]].time.start
                        }
                    },
                };
                fails += 1.;
                self.weight[s] += 1. / self.k.fails;
                for &j in &self.open {
                    if self.conflict[j] {
                        self.iw[j] += 1. / self.k.fails;
                    }
                }
                let left: f64 = self.open.iter().map(|&i| self.m.blocks[i].area()).sum();
                if left < self.best_left {
                    self.best_left = left;
                    self.best.clone_from(&self.at);
                    self.best_s = s;
                }
                loop {
                    let Some(d) = self.stack.pop() else { break 'run };
                    if self.undo(&d) || !self.k.jump {
                        match d.reason {
                            Some(r) => r.into_iter().for_each(|j| self.conflict[j] = true),
                            None => {
                                let r = self
                                    .open
                                    .iter()
                                    .copied()
                                    .filter(|&j| self.conflict[j] || j == d.block)
                                    .collect();
                                self.stack.push(Decision {
                                    block: d.block,
                                    trail: self.trail.len(),
                                    reason: Some(r),
                                });
                                let b = d.block;
                                self.trail.push((b, self.st[b]));
                                step = self.block(b);
                                break;
                            }
                        }
                    }
                }
            }
        }
        None
    }
}
