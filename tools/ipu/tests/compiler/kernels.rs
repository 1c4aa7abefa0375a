//! Kernels whose code has a path for each kind of extent, on all those kinds, from planned IR.

use crate::planned::{count, parse, run_exactly};
use crate::support::compile;
use ipu_nn::Tensor;
use ipu_simulator::{Mode, Simulator};
use itertools::iproduct;

/// `body` makes `%y` from `%0`, `%1` and so on. Each type is a tensor's and a layout's text.
fn function(tiles: usize, inputs: &[[&str; 2]], result: [&str; 2], body: &str) -> String {
    let placed = |[ty, layout]: [&str; 2]| format!("tensor<{ty}, #nn.layout<{layout}>>");
    let (mut arguments, mut sent, mut types) = (Vec::new(), String::new(), Vec::new());
    for (place, &input) in inputs.iter().enumerate() {
        let (plain, ty) = (format!("tensor<{}>", input[0]), placed(input));
        arguments.push(format!("%a{place}: {plain}"));
        sent += &format!("%{place} = nn.distribute %a{place} : {plain} -> {ty}\n");
        types.push(ty);
    }
    let (arguments, types, result) = (arguments.join(", "), types.join(", "), placed(result));
    format!(
        "module attributes {{ipu.tiles = {tiles}}} {{ func.func @main({arguments}) -> {result} {{
           {sent} %y = {body} : {types} -> {result}
           return %y : {result}
         }} }}"
    )
}

#[test]
fn a_wide_sum_takes_any_number_of_terms_and_trips() {
    // Sixteen tiles are enough for the fast engine to replay them.
    for (terms, width) in iproduct!([2, 3, 8, 9], [8, 40, 56, 104, 512, 600]) {
        let all = format!("{terms}x16x{width}xf16");
        let package = run_exactly(&function(
            16,
            &[[&all, "grid [d1:16], grain [1, 1, 8], order [d0, d1, d2], interleaved"]],
            [&format!("16x{width}xf16"), "grid [d0:16], grain [1, 8], order [d0, d1]"],
            "nn.sum_partials %0",
        ));
        assert_eq!(count(&package, "wide_sum"), 1);
        let is_unrolled = package.vertices.iter().any(|it| it.definition.contains(" of "));
        assert_eq!(is_unrolled, terms <= 8 && width >= 512);
    }
}

#[test]
fn a_product_goes_on_from_panel_to_panel_at_any_height() {
    let precisions = [
        ("f16", 16, "f16", ""),
        ("f16", 16, "f32", "wide"),
        ("f32", 8, "f32", ""),
        ("f8E4M3FNUZ", 32, "f16", ""),
    ];
    // Workers have up to two rows, three, or more. Beyond 768, a stride outgrows its field.
    let heights = [1, 7, 12, 13, 17, 18, 19, 25, 767, 768, 769, 775];
    for ((from, panel, to, flag), rows) in iproduct!(precisions, heights) {
        let (depth, width) = (3 * panel, if flag.is_empty() { 16 } else { 8 });
        run_exactly(&function(
            1,
            &[
                [
                    &format!("2x{rows}x{depth}x{from}"),
                    &format!("grid [], grain [1, 1, {panel}], order [d0, d2/{panel}, d1]"),
                ],
                [
                    &format!("2x{depth}x32x{from}"),
                    &format!("grid [], grain [1, {panel}, {width}], order [d0, d1/{panel}, d2]"),
                ],
            ],
            [
                &format!("2x{rows}x32x{to}"),
                &format!("grid [], grain [1, 1, {width}], order [d0, d2/{width}, d1]"),
            ],
            &format!("nn.contract \"bmk,bkn->bmn\" %0, %1 {flag}"),
        ));
    }
}

#[test]
fn a_shuffle_turns_any_number_of_groups() {
    for (dtype, rows, columns) in iproduct!(["f16", "f32"], [3, 4, 9, 52], [1, 4, 7, 8, 13, 50]) {
        let ty = format!("{rows}x{columns}x{dtype}");
        let package = run_exactly(&function(
            1,
            &[[&ty, "grid [], grain [4, 4], order [d0, d1]"]],
            [&ty, "grid [], grain [4, 4], order [d1, d0]"],
            "nn.relayout %0",
        ));
        assert_eq!(count(&package, "shuffle"), 1);
    }
}

#[test]
fn some_part_of_a_table_notices_a_bad_index_wherever_it_is() {
    for (parts, count) in iproduct!([1, 3, 7], [1, 5, 43]) {
        let text = function(
            parts,
            &[
                ["20x8xf16", &format!("grid [d0:{parts}], grain [1, 4], order [d0, d1]")],
                [&format!("{count}xi64"), &format!("grid [*:{parts}], grain [4], order [d0]")],
            ],
            [
                &format!("{parts}x{count}x8xf16"),
                &format!("grid [d0:{parts}], grain [1, 4, 4], order [d0, d1, d2]"),
            ],
            "nn.gather %0, %1 axis 0 partials",
        );
        let package = compile(parse(&text), "").unwrap();
        let mut simulator = Simulator::load(&package, Mode::FAST).unwrap();
        for (place, bad) in iproduct!(0..count, [20, -21, 1 << 32]) {
            let mut inputs = crate::support::ones(&package);
            let indices: Vec<_> = (0..count).map(|it| if it == place { bad } else { 1 }).collect();
            inputs[1] = Tensor::from_i64(inputs[1].ty().clone(), &indices);
            let error = simulator.run(&inputs).unwrap_err().to_string();
            assert!(error.contains(&format!("index {bad} in")), "{error}");
        }
    }
}
