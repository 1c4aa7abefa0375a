//! The matrix unit's flags, whose values only the owner's SDK has.

use ipu_isa::{AmpFlags, Instruction, Kind, Op, Operand, assemble};
use ipu_machine::Flags;
use ipu_package::Package;
use itertools::Itertools;
use std::collections::HashMap;

const BUNDLED: u32 = 1 << 31;
/// Of macros within macros.
const MOST_EXPANSIONS: usize = 256;

/// An instruction of the matrix unit, and the place and value of its flags.
fn flags_of(word: u32) -> Option<(Instruction, usize, u8)> {
    let instruction = Instruction::decode(word)?;
    let (place, (_, value)) =
        instruction.slots().find_position(|it| it.0.kind == Kind::AmpFlags)?;
    Some((instruction, place, value.value() as u8))
}

fn names(op: Op) -> impl Iterator<Item = String> {
    (0..AmpFlags::STAND_INS.phases(op).len()).map(move |phase| AmpFlags::phase_name(op, phase))
}

/// Refuses code that holds stand-ins.
pub fn check_flags(package: &Package) -> Result<(), String> {
    let words = package.vertices.iter().flat_map(|vertex| &vertex.code.words);
    // The f8 instruction takes the values of the f16 one.
    let shared = |op| if op == Op::F8v8hihov4amp { Op::F16v4hihov4amp } else { op };
    let ops = words.filter_map(|&word| flags_of(word)).map(|it| shared(it.0.op())).unique();
    let needed = ops.flat_map(names).unique().join(", ");
    if needed.is_empty() || !package.target.amp_flags().are_stand_ins() {
        return Ok(());
    }
    Err(format!(
        "its products need the values of {needed}, which are not public; give --sdk-header with the SDK's arch/gc_tile_defines.h, or --target with a file that has amp.flags"
    ))
}

/// The package with other flags, in its code and in its target.
pub fn with_flags(mut package: Package, flags: Flags) -> Result<Package, String> {
    let old = package.target.amp_flags();
    package.target.amp.flags = Some(flags);
    package.target.check()?;
    let new = package.target.amp_flags();
    for word in package.vertices.iter_mut().flat_map(|vertex| &mut vertex.code.words) {
        let Some((instruction, place, value)) = flags_of(*word) else { continue };
        let value =
            old.phase(instruction.op(), value).map(|phase| new.phases(instruction.op())[phase]);
        let changed =
            value.and_then(|value| instruction.with_operand(place, Operand::Imm(value.into())));
        *word =
            changed.ok_or("its code has AMP flags that name no phase")?.encode() | *word & BUNDLED;
    }
    Ok(package)
}

/// Reads them from the `#define`s of a C header.
pub fn flags_in_header(header: &str) -> Result<Flags, String> {
    let mut parts = header.trim_start_matches('\u{feff}').split("/*");
    let first = parts.next().unwrap_or_default();
    let text =
        [first].into_iter().chain(parts.filter_map(|it| Some(it.split_once("*/")?.1))).join(" ");
    let text = text.replace("\r\n", "\n").replace("\\\n", " ");
    let mut macros = HashMap::<&str, Vec<&str>>::new();
    for line in text.split(['\n', '\r']).filter_map(|line| line.split("//").next()) {
        let rest =
            line.trim().strip_prefix('#').and_then(|it| it.trim_start().strip_prefix("define"));
        if let Some((name, body)) =
            rest.and_then(|it| it.trim_start().split_once(char::is_whitespace))
        {
            macros.entry(name).or_default().push(body.trim());
        }
    }
    let [f16, f32] = [Op::F16v4hihov4amp, Op::F32sisov2amp].map(|op| names(op).collect_vec());
    let missing =
        f16.iter().chain(&f32).filter(|name| !macros.contains_key(name.as_str())).join(", ");
    if !missing.is_empty() {
        return Err(format!("it does not define {missing}"));
    }
    let value = |name: &String| {
        let expression = expanded(name, &macros, &mut { MOST_EXPANSIONS })?;
        let words =
            assemble(&format!(".word {expression}"), 0, &AmpFlags::STAND_INS).map(|it| it.words);
        let value =
            words.ok().and_then(|words| u8::try_from(*words.iter().exactly_one().ok()?).ok());
        value.ok_or_else(|| {
            format!("{name} is `{}`, which is no small number", macros[name.as_str()][0])
        })
    };
    let values: Vec<u8> = f16.iter().chain(&f32).map(value).try_collect()?;
    Ok(Flags {
        f16: std::array::from_fn(|it| values[it]),
        f32: std::array::from_fn(|it| values[f16.len() + it]),
    })
}

fn expanded(
    word: &str,
    macros: &HashMap<&str, Vec<&str>>,
    steps: &mut usize,
) -> Result<String, String> {
    let Some(bodies) = macros.get(word) else {
        let is_number = word.starts_with(|it: char| it.is_ascii_digit());
        return match is_number || !word.starts_with(is_in_word) {
            true => Ok(word.trim_end_matches(['u', 'U', 'l', 'L']).into()),
            false => Err(format!("it does not define {word}")),
        };
    };
    *steps = steps
        .checked_sub(1)
        .ok_or_else(|| format!("{word} is defined through itself, or through too many others"))?;
    let body =
        bodies.iter().all_equal_value().map_err(|_| format!("it defines {word} in two ways"))?;
    let words = body.chars().chunk_by(|&it| is_in_word(it));
    words.into_iter().map(|(_, word)| expanded(&String::from_iter(word), macros, steps)).collect()
}

fn is_in_word(it: char) -> bool {
    it.is_ascii_alphanumeric() || it == '_'
}
