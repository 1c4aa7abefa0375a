//! Target files.

use ipu_machine::Target;

const HEAD: &str = "base = \"ipu21\"\nname = \"mine\"\n";

#[test]
fn a_file_changes_only_what_it_names() {
    let own = Target::from_toml(&format!("{HEAD}tiles = 64\n[amp]\nalignment = 64")).unwrap();
    let mut expected = Target::named("ipu21", None).unwrap();
    (expected.name, expected.tiles, expected.amp.alignment) = ("mine".into(), 64, 64);
    assert_eq!(own, expected);
}

#[test]
fn a_file_of_version_1_loses_only_its_formulas() {
    let old = "workers = 8\nregisters.float = 16\namp.f16.row_cycles = 2\nloops.load_bytes = 16";
    let expected = Target::from_toml(&format!("{HEAD}workers = 8")).unwrap();
    for version in ["", "version = 1\n"] {
        assert_eq!(Target::from_toml(&format!("{HEAD}{version}{old}")).unwrap(), expected);
    }
    assert!(Target::from_toml(&format!("{HEAD}version = 2\n{old}")).is_err());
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
        ("version = 3", 11, "`version` must be 2, not 3"),
        ("workers = 0", 11, "`workers` must be from 1"),
        ("amp.flags = { f16 = [1], f32 = [] }", 21, "an array of length 4"),
        ("amp.columns = 8", 15, "`amp.columns` must be 16, not 8"),
        ("amp.alignment = 24", 17, "power of two"),
        ("exchange.word_bytes = 2", 23, "must be twice"),
        ("slots.f16.exp = 0", 17, "`slots.f16.exp` must be from 1"),
        ("memory.executable.range.end = 0x200000\nversion = 2", 31, "must be from 0 to 1048576"),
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
