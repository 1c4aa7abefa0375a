//! Words as text that assembles to the same words.

use crate::assembler::is_label_name;
use crate::{AmpFlags, Issue, Op, Style, Symbol, Thread, check_repeat, pseudo};
use std::collections::{BTreeMap, BTreeSet};

/// The text of some words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disassembly {
    /// Assembly, from its `.origin` on. A comment gives each line's address and words.
    pub text: String,
    /// The words that are written as `.word`, since no instruction would give them back.
    pub raw_words: usize,
}

/// Disassembles words that lie at `origin`. Symbols become labels, and say which thread
/// runs what follows them. The targets of branches get labels too.
///
/// The text assembles to the same words if they end within the address space and
/// `origin` is a multiple of 4.
pub fn disassemble(
    words: &[u32],
    origin: u32,
    symbols: &[Symbol],
    amp_flags: &AmpFlags,
) -> Disassembly {
    let address = |index: usize| origin.wrapping_add((index as u32).wrapping_mul(4));
    let threads: BTreeMap<_, _> = symbols.iter().map(|it| (it.word as usize, it.thread)).collect();
    let mut lines = Vec::new();
    let (mut index, mut thread) = (0, None);
    while index < words.len() {
        thread = threads.get(&index).copied().or(thread);
        let issue = faithful_issue(&words[index..], address(index), thread)
            .filter(|issue| issue.words() == 1 || !threads.contains_key(&(index + 1)));
        lines.push((index, thread, issue));
        index += issue.map_or(1, Issue::words);
    }

    let starts: BTreeSet<_> = lines.iter().map(|&(index, ..)| address(index)).collect();
    let mut labels = BTreeMap::new();
    let mut names = BTreeSet::new();
    for symbol in symbols.iter().filter(|symbol| (symbol.word as usize) < words.len()) {
        let (at, name) = (address(symbol.word as usize), &symbol.name);
        let usable = is_label_name(name) && amp_flags.value(name).is_none();
        if usable && !labels.contains_key(&at) && names.insert(name) {
            labels.insert(at, name.clone());
        }
    }
    let targets = lines.iter().filter_map(|&(.., issue)| issue?.first().target());
    for target in targets.filter(|target| starts.contains(target)) {
        labels.entry(target).or_insert_with(|| format!(".L{target:x}"));
    }

    let mut text = format!("    .origin {origin:#x}\n");
    let mut style = Style { thread: None, amp_flags: Some(amp_flags), labels: Some(&labels) };
    for &(index, thread, issue) in &lines {
        if let Some(thread) = thread.filter(|_| thread != style.thread) {
            text += &format!("    .{thread}\n");
        }
        style.thread = thread;
        if let Some(label) = labels.get(&address(index)) {
            text += &format!("{label}:\n");
        }
        let line =
            issue.map_or_else(|| format!(".word {:#010x}", words[index]), |it| style.issue(it));
        text += &format!("    {line:<59} // {:05x}:", address(index));
        for word in &words[index..index + issue.map_or(1, Issue::words)] {
            text += &format!(" {word:08x}");
        }
        text.push('\n');
    }
    Disassembly { text, raw_words: lines.iter().filter(|(.., issue)| issue.is_none()).count() }
}

/// What `words` start with, if the assembler would take its text and give the same words.
fn faithful_issue(words: &[u32], address: u32, thread: Option<Thread>) -> Option<Issue> {
    let issue = Issue::decode(words).filter(|it| thread.is_none_or(|thread| it.runs_on(thread)))?;
    if let Some(bundles) = issue.repeated_bundles() {
        let body = address.wrapping_add(4 * issue.words() as u32);
        check_repeat(body, bundles, &words[issue.words()..]).ok()?;
    }
    let aligned = issue.first().op() != Op::Sendpicp || address.is_multiple_of(8);
    // Zero as a high immediate has the same text as zero as a low one.
    let unambiguous = issue.instructions().all(|instruction| {
        let (op, operands) = (instruction.op(), instruction.operands().collect::<Vec<_>>());
        pseudo::has_both_immediates(op) || crate::Instruction::new(op, &operands) == Ok(instruction)
    });
    (aligned && unambiguous).then_some(issue)
}
