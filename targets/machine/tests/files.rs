//! Target files.

use ipu_target::Target;

const HEAD: &str = "base = \"ipu21\"\nname = \"mine\"\n";

#[test]
fn a_file_changes_only_what_it_names() {
    let own = Target::from_toml(&format!("{HEAD}tiles = 64\n[amp]\nf16.row_cycles = 2")).unwrap();
    let mut expected = Target::named("ipu21", None).unwrap();
    (expected.name, expected.tiles, expected.amp.f16.row_cycles) = ("mine".into(), 64, 2);
    assert_eq!(own, expected);
}

#[test]
fn ipu2_is_ipu21_without_f8() {
    let [old, new] = ["ipu2", "ipu21"].map(|name| Target::named(name, None).unwrap());
    assert_eq!(old, Target { name: "ipu2".into(), has_f8: false, ..new });
}

#[test]
fn a_whole_file_needs_no_base_and_resolves_to_one_line() {
    let line = Target::resolve(concat!(env!("CARGO_MANIFEST_DIR"), "/ipu21.toml")).unwrap();
    assert_eq!(line.lines().count(), 1);
    assert_eq!(Target::named(&line, Some(9)), Target::named("ipu21", Some(9)));
}

#[test]
fn each_rule_points_at_its_value() {
    for (text, column, message) in [
        ("tiles = ", 9, ""),
        ("tiles = \"many\"", 9, "invalid type"),
        ("tiles = -4", 9, "invalid value"),
        ("tiles = 1.5", 9, "invalid type"),
        ("tiels = 4", 1, "unknown field `tiels`"),
        ("amp.f16.dept = 4", 9, "unknown field `dept`"),
        ("tiles = 0", 9, "`tiles` must be from 1 to 8192, not 0"),
        ("tiles = 1_000_000_000_000", 9, "`tiles` must be from 1 to 8192"),
        ("version = 2", 11, "`version` must be 1, not 2"),
        ("workers = 0", 11, "`workers` must be from 1"),
        ("registers.float = 7", 19, "`registers.float` must be from 8"),
        ("amp.columns = 8", 15, "`amp.columns` must be 16, not 8"),
        ("amp.alignment = 24", 17, "power of two"),
        ("loops.load_bytes = 64", 20, "`amp.alignment` must be at least"),
        ("exchange.word_bytes = 2", 23, "must be twice"),
        ("slots.f16.exp = 0", 17, "`slots.f16.exp` must be from 1"),
        ("slots.f16.gelu_tanh = 99", 23, "`slots.f16.gelu` must be at least"),
        ("formulas.add.steps = [{ cycles = 1, per = 0 }]", 43, "`formulas.add.steps.0.per`"),
        ("memory.usable.end = 0x1000", 21, "must lie in the interleaved region"),
        ("memory.usable.start = 0x7d000", 23, "to leave an element for code"),
        ("memory.executable.range.end = 0x70000", 31, "must be 0x70000"),
        ("memory.interleaved.element_bytes = 65536", 36, "whole elements"),
    ] {
        let error = Target::from_toml(&format!("{HEAD}{text}")).unwrap_err();
        assert!(
            error.place == Some((3, column)) && error.message.contains(message),
            "{text}: {error:?}"
        );
    }
    for (text, message) in [
        ("tiles = 4", "give a `base`"),
        ("base = \"ipu21\"\nspare_tiles = 1", "`spare_tiles` is not for a file"),
        ("base = \"ipu21\"", "missing field `name`"),
        ("base = \"ipu3\"", "`base` must be one of ipu21, ipu2"),
        ("base = \"ipu2\"\nname = \"\"", "`name` must be"),
    ] {
        let error = Target::from_toml(text).unwrap_err();
        assert!(error.place.is_some() && error.message.contains(message), "{text}: {error:?}");
    }
}
