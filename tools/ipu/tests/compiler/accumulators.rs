//! Products that add to an accumulator, from planned IR.

use crate::planned::{count, run_exactly};
use ipu_package::{Action, Package};
use ipu_simulator::{Mode, Simulator};

/// The operands' type, their panels' depth and the result's type.
const PRECISIONS: [(&str, usize, &str); 3] =
    [("f16", 16, "f16"), ("f32", 8, "f32"), ("f8E4M3FNUZ", 32, "f16")];

/// `%x0`..`%x2` and `%w0`..`%w2` are slices along the depth, and the last is ragged.
/// `!sums` has ragged columns. With `partials`, each slice is cut over two tiles.
fn in_three_passes((from, panel, to): (&str, usize, &str), partials: bool, body: &str) -> String {
    let (terms, leading, flag) = if partials { (2, "2x", "partials") } else { (1, "", "") };
    let (full, last) = (2 * panel, panel + 5);
    let depth = 2 * full + last;
    let x = format!(
        "#nn.layout<grid [d1:{terms}, d0:2, *:2], grain [1, {panel}], order [d1/{panel}, d0]>"
    );
    let w = format!(
        "#nn.layout<grid [d0:{terms}, *:2, d1:2], grain [{panel}, 16], order [d0/{panel}, d1]>"
    );
    let sums = match partials {
        true => "grid [d0:2, d1:2, d2:2], grain [1, 1, 16], order [d0, d2/16, d1]",
        false => "grid [d0:2, d1:2], grain [1, 16], order [d1/16, d0]",
    };
    let slices: String = [full, full, last]
        .iter()
        .enumerate()
        .map(|(pass, extent)| {
            let start = pass * full;
            format!(
                "%x{pass} = nn.slice %x starts [0, {start}] steps [1, 1] : !x -> tensor<7x{extent}x{from}, {x}>
                 %w{pass} = nn.slice %w starts [{start}, 0] steps [1, 1] : !w -> tensor<{extent}x22x{from}, {w}>\n"
            )
        })
        .collect();
    let types = |extent| format!("tensor<7x{extent}x{from}, {x}>, tensor<{extent}x22x{from}, {w}>");
    let body = body
        .replace("PRODUCT", "nn.contract \"mk,kn->mn\"")
        .replace("FULL", &format!("{flag} : {}", types(full)))
        .replace("LAST", &format!("{flag} : {}", types(last)));
    let (result, finish) = match partials {
        true => ("!total", "%y = nn.sum_partials %gathered : !gathered -> !total"),
        false => ("!sums", "%y = nn.relayout %last : !sums -> !sums"),
    };
    let gather = if partials { "%gathered = nn.relayout %last : !sums -> !gathered" } else { "" };
    format!(
        "!x = tensor<7x{depth}x{from}, {x}>
         !w = tensor<{depth}x22x{from}, {w}>
         !host = tensor<{leading}7x22x{to}>
         !sums = tensor<{leading}7x22x{to}, #nn.layout<{sums}>>
         !gathered = tensor<2x7x22x{to}, #nn.layout<grid [], grain [1, 1, 4], order [d0, d1, d2]>>
         !total = tensor<7x22x{to}, #nn.layout<grid [], grain [1, 4], order [d0, d1]>>
         module attributes {{ipu.tiles = 8}} {{ func.func @main(%a: tensor<7x{depth}x{from}>, %b: tensor<{depth}x22x{from}>, %c: !host) -> {result} {{
           %x = nn.distribute %a : tensor<7x{depth}x{from}> -> !x
           %w = nn.distribute %b : tensor<{depth}x22x{from}> -> !w
           {slices} {body}
           {gather}
           {finish}
           return %y : {result}
         }} }}"
    )
}

const IN_PLACE: &str = "%0 = PRODUCT %x0, %w0 FULL -> !sums
    %1 = PRODUCT %x1, %w1 plus %0 FULL, !sums -> !sums
    %last = PRODUCT %x2, %w2 plus %1 LAST, !sums -> !sums";

fn sums_of(package: &Package) -> Vec<usize> {
    let sums = package.steps.iter().filter_map(|step| match &step.action {
        Action::Compute { vertex, operands, .. }
            if crate::support::family(&package.vertices[*vertex]) == "amp" =>
        {
            Some(package.buffers[operands[0]].owner)
        }
        _ => None,
    });
    sums.collect()
}

#[test]
fn passes_over_the_depth_share_one_buffer() {
    for precision in PRECISIONS {
        for partials in [false, true] {
            let package = run_exactly(&in_three_passes(precision, partials, IN_PLACE));
            let sums = sums_of(&package);
            assert_eq!(sums, [sums[0]; 3]);
            assert_eq!(
                count(&package, "zero"),
                4,
                "the weights and the last slice, but not the sums"
            );
        }
    }
}

#[test]
fn an_accumulator_that_is_needed_again_is_left_as_it_was() {
    let weight = "%ones = nn.constant dense<1.0> : !host
        %0 = nn.distribute %ones : !host -> !sums
        %last = PRODUCT %x2, %w2 plus %0 LAST, !sums -> !sums";
    let viewed = "%0 = PRODUCT %x0, %w0 FULL -> !sums
        %view = nn.relayout %0 : !sums -> !sums
        %1 = PRODUCT %x2, %w2 plus %view LAST, !sums -> !sums
        %last = nn.sub %1, %0 : !sums, !sums -> !sums";
    for body in [weight, viewed] {
        run_exactly(&in_three_passes(PRECISIONS[0], false, body));
    }
}

#[test]
fn an_input_or_another_kernels_result_can_be_the_accumulator() {
    let body = "%0 = nn.distribute %c : !host -> !sums
        %1 = PRODUCT %x0, %w0 plus %0 FULL, !sums -> !sums
        %2 = nn.add %1, %1 : !sums, !sums -> !sums
        %last = PRODUCT %x2, %w2 plus %2 LAST, !sums -> !sums";
    run_exactly(&in_three_passes(PRECISIONS[0], true, body));
}

#[test]
fn adding_to_sums_that_nobody_wrote_is_caught() {
    let mut package = run_exactly(&in_three_passes(PRECISIONS[0], false, IN_PLACE));
    let sums = sums_of(&package)[0];
    let first = package.steps.iter().position(|step| step.action.accesses().1 == [sums]);
    package.steps.remove(first.unwrap());
    assert!(package.verify().unwrap_err().contains("is read before it is written"));
    let mut simulator = Simulator::load(&package, Mode::CHECKED).unwrap();
    let error = simulator.run(&crate::support::ones(&package)).unwrap_err().to_string();
    assert!(error.contains("amp_f16 reads"), "{error}");
}
