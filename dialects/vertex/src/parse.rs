//! The grammar of the subset. One line is one instruction, label, header or declaration.

use crate::helpers::Helper;
use crate::syntax::{Block, Function, Instruction, Operand, Piece, Type};
use crate::tokens::{Tokens, is_name};

const ENTRY_PARAMETERS: &str = "(ptr addrspace(1) %tile, ptr %arguments) {";
const WORKER_PARAMETERS: &str =
    "(ptr addrspace(1) %tile, ptr %arguments, ptr %frame, i32 %worker) {";

const PREDICATES: [&str; 22] = [
    "eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge", "oeq", "one", "olt", "ole",
    "ogt", "oge", "ord", "uno", "ueq", "une", "true", "false",
];

/// What follows an opcode. `T` is a type that is no pointer, `*` a pointer's type, `v` a value of
/// the last type, `L` a label, `P` a predicate and `N` a small count. All else stands for itself.
fn grammar(opcode: &str, next: &str) -> Option<&'static str> {
    Some(match opcode {
        "add" | "sub" | "mul" | "shl" if next == "nsw" => "nsw T v , v",
        "add" | "sub" | "mul" | "shl" | "lshr" | "ashr" | "and" | "or" | "xor" | "udiv"
        | "urem" | "sdiv" | "fadd" | "fsub" | "fmul" | "fdiv" => "T v , v",
        "fneg" => "T v",
        "icmp" | "fcmp" => "P T v , v",
        "trunc" | "zext" | "sext" | "fptrunc" | "fpext" | "sitofp" | "uitofp" | "bitcast" => {
            "T v to T"
        }
        "select" | "insertelement" | "shufflevector" => "T v , T v , T v",
        "extractelement" => "T v , T v",
        "getelementptr" => "T , * v , T v",
        "load" => "T , * v , align N",
        "store" => "T v , * v , align N",
        "alloca" => "[ N x i32 ] , align N",
        "phi" => "T [ v , L ] , [ v , L ]",
        "br" if next == "label" => "label L",
        "br" => "T v , label L , label L",
        "ret" => "void",
        _ => return None,
    })
}

/// The entry comes first.
pub(crate) fn functions<'t>(text: &'t str, vertex: &str) -> Result<Vec<Function<'t>>, String> {
    let mut reader = Reader { entry: format!("@vertex.{vertex}"), done: Vec::new(), open: None };
    for (number, line) in (1..).zip(text.split('\n')).filter(|(_, line)| !line.is_empty()) {
        reader.line(number, line).map_err(|why| format!("line {number}: {why}"))?;
    }
    if reader.open.is_some() || reader.done.is_empty() {
        return Err("the text ends before its function does".into());
    }
    Ok(reader.done)
}

struct Reader<'t> {
    entry: String,
    done: Vec<Function<'t>>,
    open: Option<Function<'t>>,
}

impl<'t> Reader<'t> {
    fn line(&mut self, number: usize, line: &'t str) -> Result<(), String> {
        let Some(function) = &mut self.open else { return self.outside_functions(line) };
        let last = function.blocks.last().map(|block| block.instructions.last());
        let is_ended = last.is_none_or(|last| last.is_some_and(Instruction::ends_block));
        match (line.strip_suffix(':').filter(|label| is_name(label)), function.blocks.last_mut()) {
            (None, Some(block)) if !is_ended && line != "}" => {
                block.instructions.push(instruction(number, line, function.is_worker)?);
            }
            _ if !is_ended => return Err("the block before this line does not end".into()),
            (Some(label), _) => function.blocks.push(Block { label, instructions: Vec::new() }),
            (None, Some(_)) if line == "}" => self.done.extend(self.open.take()),
            (None, _) => return Tokens::of(line).unexpected("a label"),
        }
        Ok(())
    }

    fn outside_functions(&mut self, line: &'t str) -> Result<(), String> {
        let mut tokens = Tokens::of(line);
        if tokens.skips("declare") {
            tokens.ty()?;
            let declaration = Helper::named(&tokens.name('@')?[1..])?.declaration();
            return if line == declaration {
                Ok(())
            } else {
                Err(format!("expected `{declaration}`"))
            };
        }
        let is_worker = !self.done.is_empty();
        tokens.expect(if is_worker { "define internal void" } else { "define void" })?;
        let name = tokens.name('@')?;
        let is_own = match name.strip_prefix(self.entry.as_str()) {
            Some(rest) if is_worker => rest.starts_with(".worker"),
            rest => rest == Some(""),
        };
        if !is_own || self.done.iter().any(|function| function.name == name) {
            return Err(format!("{} cannot define {name}", self.entry));
        }
        tokens.expect(if is_worker { WORKER_PARAMETERS } else { ENTRY_PARAMETERS })?;
        self.open = Some(Function { name, is_worker, blocks: Vec::new() });
        tokens.end()
    }
}

fn instruction(line: usize, text: &str, is_worker: bool) -> Result<Instruction<'_>, String> {
    let tokens = &mut Tokens::of(text);
    let result = tokens.peek().starts_with('%').then(|| tokens.name('%')).transpose()?;
    if result.is_some() {
        tokens.expect("=")?;
    }
    let is_known = |opcode: &str| opcode == "call" || grammar(opcode, "").is_some();
    let opcode = tokens.take_if("an instruction of the subset", is_known)?;
    let pieces = match grammar(opcode, tokens.peek()) {
        Some(grammar) => pieces(tokens, grammar)?,
        None => call(tokens, is_worker)?,
    };
    tokens.end()?;
    let ty = result_type(opcode, &pieces);
    if result.is_some() == (ty == Type::Void) {
        return Err("exactly the instructions that give a value must name it".into());
    }
    let instruction = Instruction { line, result, ty, opcode, pieces };
    let is_vector_or_float = |ty: Type| ty.is_group() || ty.is_float();
    let types = || instruction.operands().map(|operand| operand.ty).chain([ty]);
    if !is_worker && types().any(is_vector_or_float) {
        return Err("the supervisor has only integers".into());
    }
    if matches!(opcode, "udiv" | "urem") && instruction.operand(1).number().is_none_or(|it| it <= 0)
    {
        return Err(format!("`{opcode}` needs a constant divisor above 0"));
    }
    Ok(instruction)
}

fn pieces<'t>(tokens: &mut Tokens<'t>, grammar: &str) -> Result<Vec<Piece<'t>>, String> {
    let (mut pieces, mut ty) = (Vec::new(), Type::Void);
    for part in grammar.split(' ') {
        pieces.push(match part {
            "T" | "*" => {
                ty = tokens.ty()?;
                if ty == Type::Void || ty.is_pointer() != (part == "*") {
                    return Err(format!("the type `{ty}` cannot stand here"));
                }
                Piece::Type(ty)
            }
            "v" => Piece::Operand(Operand { ty, value: tokens.value(ty)? }),
            "L" => Piece::Label(&tokens.name('%')?[1..]),
            "P" => Piece::Word(tokens.take_if("a predicate", |word| PREDICATES.contains(&word))?),
            "N" => Piece::Word(tokens.take_if("a count up to 255", |word| {
                is_name(word) && word.parse::<u8>().is_ok()
            })?),
            word if tokens.peek() == word => Piece::Word(tokens.take()),
            word => return tokens.unexpected(&format!("`{word}`")),
        });
    }
    Ok(pieces)
}

fn call<'t>(tokens: &mut Tokens<'t>, is_worker: bool) -> Result<Vec<Piece<'t>>, String> {
    let (result, name) = (tokens.ty()?, tokens.name('@')?);
    let helper = Helper::named(&name[1..])?;
    let misused = || format!("the call does not match `{}`", helper.declaration());
    if result != helper.result {
        return Err(misused());
    }
    if helper.is_for_workers() != is_worker {
        let caller = if is_worker { "a worker" } else { "the supervisor" };
        return Err(format!("{caller} cannot call {name}"));
    }
    let mut pieces = vec![Piece::Type(result), Piece::Word(name)];
    for (at, &ty) in helper.parameters.iter().enumerate() {
        let before = if at == 0 { "(" } else { "," };
        if !tokens.skips(before) || tokens.ty()? != ty {
            return Err(misused());
        }
        let operand = Operand { ty, value: tokens.value(ty)? };
        pieces.extend([Piece::Word(before), Piece::Type(ty), Piece::Operand(operand)]);
    }
    pieces.push(Piece::Word(tokens.take_if("`)`", |word| word == ")")?));
    Ok(pieces)
}

fn result_type(opcode: &str, pieces: &[Piece]) -> Type {
    let mut types = pieces.iter().filter_map(|piece| match piece {
        Piece::Type(ty) => Some(*ty),
        _ => None,
    });
    match (opcode, types.next(), types.next()) {
        ("alloca", ..) => Type::Pointer,
        ("store" | "br", ..) | (_, None, _) => Type::Void,
        ("icmp" | "fcmp", Some(Type::Group(_)), _) => Type::Group("i1"),
        ("icmp" | "fcmp", ..) => Type::Scalar("i1"),
        ("extractelement", Some(Type::Group(lane)), _) => Type::Scalar(lane),
        ("load" | "call" | "insertelement", Some(first), _) | (_, Some(first), None) => first,
        // A cast's, a choice's or a pointer's.
        (_, _, Some(second)) => second,
    }
}
