//! What a vertex may reach: its tile, and known words of its arguments and its frame.
//!
//! The grammar lets no pointer be loaded, stored, chosen or cast, so each comes from
//! a parameter or from the one `alloca`, through at most one `getelementptr`.

use crate::helpers::RUN_WORKERS;
use crate::loops::{Definitions, definitions};
use crate::syntax::{Function, Instruction, Operand, Piece, Type, Value, WORD};

pub(crate) fn check(
    functions: &[Function],
    arguments: usize,
    workers: usize,
) -> Result<(), String> {
    let entry = &functions[0];
    let frame = entry.blocks[0].instructions.iter().find(|it| it.opcode == "alloca");
    for function in functions {
        let scope = Scope {
            functions,
            function,
            definitions: definitions(function),
            frame,
            arguments,
            workers,
        };
        for instruction in function.instructions() {
            scope.check(instruction).map_err(|why| instruction.fault(why))?;
        }
    }
    Ok(())
}

struct Scope<'f, 't> {
    functions: &'f [Function<'t>],
    function: &'f Function<'t>,
    definitions: Definitions<'f, 't>,
    /// The entry's `alloca`.
    frame: Option<&'f Instruction<'t>>,
    arguments: usize,
    workers: usize,
}

fn require(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(rule) }
}

impl<'t> Scope<'_, 't> {
    fn check(&self, instruction: &Instruction<'t>) -> Result<(), &'static str> {
        match instruction.opcode {
            "alloca" => require(
                self.frame.is_some_and(|frame| frame.line == instruction.line),
                "the only `alloca` is the frame, in the entry's first block",
            ),
            "getelementptr" => self.check_offset(instruction),
            "load" => self.check_access(instruction.operand(0), instruction.ty, false),
            "store" => self.check_access(instruction.operand(1), instruction.operand(0).ty, true),
            "call" if instruction.callee() == Some(RUN_WORKERS) => self.check_launch(instruction),
            _ => Ok(()),
        }
    }

    fn definition(&self, operand: &Operand<'t>, opcode: &str) -> Option<&Instruction<'t>> {
        let (_, instruction) = self.definitions.get(operand.local()?)?;
        (instruction.opcode == opcode).then_some(*instruction)
    }

    fn frame_words(&self) -> usize {
        match self.frame.map(|frame| &frame.pieces[1]) {
            Some(Piece::Word(count)) => count.parse().unwrap_or(0),
            _ => 0,
        }
    }

    fn check_offset(&self, offset: &Instruction<'t>) -> Result<(), &'static str> {
        let (base, index) = (offset.operand(0), offset.operand(1));
        let is_in = |unit| offset.pieces[0] == Piece::Type(unit) && index.ty == WORD;
        if base.ty == Type::TilePointer {
            return require(
                base.local() == Some("%tile") && is_in(Type::Scalar("i8")),
                "tile memory is reached as %tile and a 32-bit address",
            );
        }
        let frame = if self.function.is_worker {
            Some("%frame")
        } else {
            self.frame.and_then(|it| it.result)
        };
        let words = match base.local() {
            Some("%arguments") => self.arguments,
            Some(name) if Some(name) == frame => self.frame_words(),
            _ => 0,
        };
        require(
            is_in(WORD) && self.largest(index).is_some_and(|index| index < words),
            "this is not a word of the arguments or of the frame",
        )
    }

    /// An index is a constant, perhaps added to the worker's number.
    fn largest(&self, index: &Operand<'t>) -> Option<usize> {
        let constant = |operand: &Operand| u16::try_from(operand.number()?).ok().map(usize::from);
        constant(index).or_else(|| {
            let sum = self.definition(index, "add")?;
            let is_worker = self.function.is_worker && sum.operand(0).local() == Some("%worker");
            Some(constant(sum.operand(1)).filter(|_| is_worker)? + self.workers - 1)
        })
    }

    fn check_access(
        &self,
        place: &Operand<'t>,
        ty: Type,
        is_write: bool,
    ) -> Result<(), &'static str> {
        let offset = self.definition(place, "getelementptr").ok_or("this address has no offset")?;
        if place.ty == Type::TilePointer {
            return require(
                !matches!(ty, Type::Scalar("i1") | Type::Group("i1")),
                "a bool in memory is a byte",
            );
        }
        require(matches!(ty, Type::Scalar("i32" | "float")), "arguments and frames hold words")?;
        require(
            !is_write || offset.operand(0).local() != Some("%arguments"),
            "a vertex cannot change its arguments",
        )
    }

    fn check_launch(&self, call: &Instruction<'t>) -> Result<(), &'static str> {
        let is_called =
            |it: &&Function| it.is_worker && call.operand(0).value == Value::Function(it.name);
        let worker =
            self.functions.iter().find(is_called).ok_or("this is not a worker of the vertex")?;
        let uses_frame = worker
            .instructions()
            .flat_map(Instruction::operands)
            .any(|it| it.local() == Some("%frame"));
        let has_frame = match call.operand(3).local() {
            None => call.operand(3).value == Value::Literal("null") && !uses_frame,
            name => name == self.frame.and_then(|frame| frame.result),
        };
        require(
            (call.operand(1).local(), call.operand(2).local())
                == (Some("%tile"), Some("%arguments"))
                && has_frame,
            "workers take the vertex's own tile, arguments and frame",
        )
    }
}
