//! `ipu export --self-test`.

use super::folder::{Files, Folder, PAGE};
use super::ladder::{self, Rung};
use super::{Job, only_names_target, run, with_flags};
use crate::arguments::Passes;
use crate::model;
use crate::progress::Progress;
use crate::summary::Summary;
use anyhow::{Error, Result, ensure};
use ipu_machine::{DEFAULT_TARGET, Flags, Target};
use ipu_mlir::{Body, Unit};
use ipu_nn::{DType, Graph, Location, Op, Output, Tensor, TensorType};
use ipu_simulator::Halves;
use std::path::Path;

/// No rung comes near it.
const MOST_CYCLES: u64 = 1 << 20;

pub fn files(
    job: &Job,
    flags: Option<Flags>,
    progress: &Progress,
    summary: &mut Summary,
) -> Result<Files> {
    ensure!(
        only_names_target(&job.passes),
        "the self-test takes no option of the compiler but --target"
    );
    let mut rungs = ladder::rungs(&Target::named(DEFAULT_TARGET, None).map_err(Error::msg)?);
    let (mut all, mut page) = (Files::default(), include_str!("ladder.md").to_owned());
    let mut left_out = None;
    for element in [DType::F16, DType::F32] {
        let mut rung = product(element, progress)?;
        rung.package = with_flags(rung.package, flags.clone())?;
        match ipu_export::check_flags(&rung.package) {
            Ok(()) => rungs.push(rung),
            Err(why) => left_out = left_out.or(Some(format!("The products are left out: {why}."))),
        }
    }
    for (number, Rung { name, tests, package, inputs }) in (1..).zip(rungs) {
        progress.show(&name);
        package.verify().map_err(Error::msg)?;
        let mut export = ipu_export::export(&package).map_err(Error::msg)?;
        let input = export.manifest.pack(&inputs).map_err(Error::msg)?;
        let (readout, _) = run::on_card(&export, &input, (Halves::Chip, MOST_CYCLES), &mut ())?;
        let name = format!("{number:02}-{name}");
        page += &format!("| {name} | {} | {tests} |\n", readout.cycles);
        summary.add_line(format!("{name}: {} simulated cycles", readout.cycles));
        summary.append(
            "rungs",
            serde_json::json!({ "name": name, "cycles": readout.cycles, "tests": tests }),
        );
        export.manifest.tests = tests;
        let files = Folder::new(export, input, readout).files(&package.inputs, &inputs)?;
        all.0.extend(files.0.into_iter().map(|(path, bytes)| (Path::new(&name).join(path), bytes)));
    }
    if let Some(note) = left_out {
        eprintln!("warning: {note}");
        page += &format!("\n{note}\n");
    }
    all.0.push((PAGE.into(), page.into()));
    Ok(all)
}

/// Its operands are small whole numbers, so no order of addition can change a bit.
fn product(element: DType, progress: &Progress) -> Result<Rung> {
    let (mut graph, location) = (Graph::default(), &Location::Name("product".into()));
    let [x, w] = [("x", [12, 32]), ("w", [32, 32])].map(|(name, shape)| {
        graph.push(
            Op::Input { name: name.into(), ty: TensorType::new(element, shape) },
            &[],
            location,
        )
    });
    let contract = Op::Contract {
        axes: "mk,kn->mn".parse().map_err(Error::msg)?,
        partials: None,
        wide: false,
    };
    let node = graph.push(contract, &[x?, w?], location)?;
    graph.outputs.push(Output { name: "y".into(), node });
    let mut unit = Unit { name: "main".into(), body: Body::Graph(graph), ..model::empty_unit() };
    ipu_driver::pipeline::configure(&mut unit, &[("tiles".into(), "1".into())].into())?;
    let package = model::package(unit, &Passes::default(), progress)?.package;
    let input = |port: &ipu_package::Port| {
        let values: Vec<_> = (0..port.ty.elements() as i64).map(|it| it * it % 11 - 5).collect();
        Tensor::from_i64(port.ty.clone(), &values)
    };
    Ok(Rung {
        name: format!("product-{element}"),
        tests: "the matrix unit's flags, the order of its weights and the depth of its pipeline, on small whole numbers".into(),
        inputs: package.inputs.iter().map(input).collect(),
        package,
    })
}
