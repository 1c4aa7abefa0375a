//! The pages of `docs/reference` are what their definitions give. `./x docs` rewrites them.

use crate::support::testdata;
use ipu_driver::{Compiler, pipeline::conversions};
use itertools::Itertools;
use std::{env, fs, path::Path, process::Command};

fn check(name: &str, title: &str, source: &str, text: &str) {
    let page = format!("# {title}\n\n<!-- Generated from {source} by ./x docs -->\n\n{text}");
    let path = testdata("../docs/reference").join(format!("{name}.md"));
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(&path, &page).unwrap();
    }
    let is_current = fs::read_to_string(&path).is_ok_and(|found| found == page);
    assert!(is_current, "docs/reference/{name}.md is stale; run ./x docs");
}

/// What `mlir-tblgen` says of a dialect, without its title and what only C++ needs.
fn dialect_reference(dialect: &str, definition: &str) -> String {
    let llvm = Path::new(ipu_find_llvm::PREFIX);
    let output = Command::new(llvm.join("bin/mlir-tblgen"))
        .args(["--gen-dialect-doc", "--dialect", dialect, definition])
        .args(["-I", "dialects/dialect-build/include", "-I"])
        .arg(llvm.join("include"))
        .current_dir(testdata(".."))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let noise =
        ["<!--", "# ", "[TOC]", "Traits:", "Interfaces:", "Effects:", "#### ", "<table>", "| "];
    let text = String::from_utf8(output.stdout).unwrap();
    let paragraphs = text.split("\n\n").map(|paragraph| paragraph.trim_matches('\n'));
    let kept = paragraphs
        .filter(|text| !text.is_empty() && !noise.iter().any(|start| text.starts_with(start)))
        .map(|text| {
            text.split_once(" (::").filter(|_| text.starts_with("###")).map_or(text, |it| it.0)
        });
    kept.format("\n\n").to_string() + "\n"
}

#[test]
fn the_pages_of_dialects_are_current() {
    for (dialect, file) in [("nn", "NnOps.td"), ("tile", "TileOps.td")] {
        let definition = format!("dialects/mlir/td/{file}");
        let text = dialect_reference(dialect, &definition);
        assert!(text.contains(&format!("### `{dialect}.repeat`\n")));
        check(dialect, &format!("The {dialect} dialect"), &definition, &text);
    }
}

#[test]
fn the_page_of_passes_is_current() {
    let section = |name: &str, summary: &str, options: &[(&str, &str)]| {
        let rows = options.iter().map(|(key, help)| format!("| `{key}` | {help} |\n")).join("");
        let head = if options.is_empty() { "" } else { "\n| Option | Meaning |\n| --- | --- |\n" };
        format!("\n## `--{name}`\n\n{summary}.\n{head}{rows}")
    };
    let pipeline = Compiler::new().pipeline();
    let order = pipeline.passes.iter().map(|pass| format!("`{}`", pass.name)).join(", ");
    let whole = format!("{}. It runs {order}, and takes all of their options", pipeline.summary);
    let mut text = "Options go in one argument: `ipu-opt --ipu-plan=\"tiles=64 budget=256k\"`.\n\
         [Command line](../command-line.md#options-of-the-passes) says how they stay with the IR.\n"
        .to_owned();
    text += &section(pipeline.name, &whole, &[]);
    text.extend(pipeline.passes.iter().map(|pass| section(pass.name, pass.summary, pass.options)));
    text.extend(conversions().iter().map(|pass| section(pass.name, pass.summary, pass.options)));
    check("passes", "Passes", "tools/driver/src/pipeline", &text);
}

#[test]
fn the_page_of_rules_is_current() {
    let mut text =
        "The rules of [`ipu-rewrite`](../rewrites.md), in the order that they are tried.\n\n\
         | Rule | What it does | Changes rounding | In the declared types |\n| --- | --- | --- | --- |\n"
            .to_owned();
    text.extend(ipu_rewrite::rules().iter().map(|rule| {
        let rounding = if rule.changes_rounding { "yes" } else { "no" };
        let declared = if rule.is_loose() { "off" } else { "on" };
        format!("| `{}` | {} | {rounding} | {declared} |\n", rule.name, rule.summary)
    }));
    check("rules", "Rewrite rules", "passes/rewrite/src/rules/table.rs", &text);
}

#[test]
fn the_page_of_instructions_is_current() {
    check("instructions", "Instructions", "targets/isa/src/table.rs", &ipu_isa::reference_page());
}
