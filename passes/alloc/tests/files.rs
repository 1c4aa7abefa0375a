//! Reading and writing each format.

mod common;

use common::{buffer, small};
use ipu_alloc::{Buffer, DEFAULT_EFFORT, Gap, Problem, read, solve_file, write_json};

const CSV: &str = "id,lower,upper,size\na,0,3,4\nb,2,9,1200\n";

fn problem(text: impl AsRef<[u8]>) -> Problem {
    read(text.as_ref()).unwrap().problems.remove(0).1
}

fn error(text: &str) -> String {
    read(text.as_bytes()).unwrap_err().to_string()
}

#[test]
fn every_csv_column_is_read() {
    let text = "size,buffer_id,start,upper,alignment,hint,gaps,offset\n\
                18,a,6,12,2,-1,9-10@1:17 7-8,4\n5,b,0,1,,32,,\n";
    let gaps = vec![Gap { steps: 7..8, keeps: 0..0 }, Gap { steps: 9..10, keeps: 1..17 }];
    let a = Buffer { alignment: 2, gaps, pinned: Some(4), ..buffer("a", 18, 6..12) };
    assert_eq!(problem(text).buffers, [a, Buffer { hint: Some(32), ..buffer("b", 5, 0..1) }]);
}

#[test]
fn an_end_column_includes_its_step() {
    let inclusive = problem("id,begin,end,size,gaps\na,6,11,18,7-8\n");
    assert_eq!(inclusive, problem("id,lower,upper,size,gaps\na,6,12,18,7-9\n"));
}

#[test]
fn a_spreadsheets_csv_is_the_same_problem() {
    let utf16 = format!("\u{feff}{}", CSV.replace(',', "\t"));
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(problem(utf16), problem(CSV));
    for text in [
        "\u{feff}id,lower,upper,size\r\na,0,3,4\r\nb,2,9,1200",
        "id,lower,upper,size,Remarks\na,0,3,4,\nb,2,9,1200,big\n",
        "sep=;\nID;Lower;Upper;Size\na;0;3;4,00\nb;2;9;1200\n",
        "Buffers,,,,\n\n id ,lower,upper,size,\n\"a\",\"0\", 3,4.0,\n,,,,\nb,2,9,1200,\n",
    ] {
        assert_eq!(problem(text), problem(CSV), "{text}");
    }
}

#[test]
fn a_bad_row_is_an_error_with_its_line() {
    for (row, message) in [
        ("c,0,3", "`size` is missing"),
        ("c,0,3,-4", "`size` is `-4`"),
        ("c,0,3,1.200", "`size` is `1.200`"),
        ("c,0,3,1.2E+07", "`size` is `1.2E+07`"),
        ("c,0,3,1,200", "`200` is in column 5"),
        ("c,3,3,4", "`c` is live at no step"),
        ("Total,2,12,1204", "this row is the sum"),
        ("a,0,3,4", "the id `a` is already on line 2"),
    ] {
        for newline in ["\n", "\r\n", "\r"] {
            let error = error(&format!("{CSV}\n{row}\n").replace('\n', newline));
            assert!(error.starts_with(&format!("line 5: {message}")), "{error}");
        }
    }
    assert!(error("id,lower,upper,size,align\n").starts_with("line 1: unknown column `align`"));
    assert_eq!(error("id,lower,size\n"), "line 1: there is no `upper` column");
    assert!(error("id,lower,upper,size,gaps\na,0,9,1,1-2-3").starts_with("line 2: the gap"));
    assert!(error("").contains("expected a header"));
}

#[test]
fn a_csv_solution_reads_back_as_pins() {
    let text = "id,lower,upper,size,alignment,gaps\n\"a,1\",0,4,6,1,1-2@0:2\nb,1,2,4,2,\n";
    let solution = solve_file(text.as_bytes(), None, DEFAULT_EFFORT).unwrap().solution().unwrap();
    let mut expected = problem(text);
    (expected.buffers[0].pinned, expected.buffers[1].pinned) = (Some(0), Some(2));
    assert_eq!(problem(solution), expected);
}

#[test]
fn json_round_trips() {
    for original in (0..200).map(small::problem) {
        let text = write_json(&original, Some(7));
        assert_eq!(read(text.as_bytes()).unwrap().problems, [(Some(7), original)]);
    }
}

#[test]
fn json_of_another_version_or_with_a_misspelt_field_is_refused() {
    assert_eq!(error(r#"{"version": 2, "new": 1}"#), "`version` must be 1, but is 2");
    let misspelt = error(r#"{"version": 1, "problem": {"free": [], "buffers": [], "appart": []}}"#);
    assert!(misspelt.contains("`appart`") && misspelt.contains("line 1"), "{misspelt}");
}

#[test]
fn the_manuals_example_is_placed() {
    let manual = include_str!("../../../docs/allocator.md");
    let example = manual.split("```json").nth(1).unwrap().split("```").next().unwrap();
    assert!(solve_file(example.as_bytes(), None, DEFAULT_EFFORT).unwrap().is_placed());
}

#[test]
fn a_captured_tile_keeps_its_unwritten_rules() {
    let request = |class, first, last, id, conflicts| {
        serde_json::json!({
            "class": class, "region1_stride": null, "bytes": 64, "alignment": 8,
            "lifetime": {"first": first, "last": last, "seen": true},
            "assignments": [[id, 0]], "conflicts": conflicts,
        })
    };
    let requests = [
        request("Ipu21Standard", 0, 2, 10, vec![]),
        request("Ipu21Standard", 3, 3, 11, vec![]),
        request("Ipu21Interleaved", 3, 4, 12, vec![13]),
        request("Ipu21Interleaved", 9, 9, 13, vec![12]),
    ];
    let tile = serde_json::json!({"tile": 5, "ranges": [[0x50000, 0x90000]], "requests": requests});
    let problem = problem(tile.to_string());
    assert_eq!((&problem.buffers[1].live, &problem.boundaries[1]), (&(3..4), &0x80000));
    let ipu_alloc::Answer::Placed(placement) = ipu_alloc::solve(&problem, 0).unwrap() else {
        panic!()
    };
    assert!(placement.addresses[0] >= 0x58000);
    assert_eq!(problem.apart, [(2, 3)]);
    assert_eq!([2, 3].map(|index| placement.addresses[index] & !0x7fff), [0x80000, 0x88000]);
    assert_eq!(problem.buffers[0].within.as_ref().unwrap().start, 0x58000);
    assert_eq!(problem.buffers[1].within, None);
}
