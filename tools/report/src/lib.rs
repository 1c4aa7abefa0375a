//! One HTML page on where the cycles and the bytes of a program go.
//!
//! This crate gathers the data, and the scripts in `page/` draw it. Names reach the
//! page only inside that data, and the scripts show them only as text.

mod memory;
mod ops;
mod summary;
mod timeline;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::DeflateEncoder};
use ipu_machine::Target;
use ipu_package::Function;
use ipu_profile::{Filter, Group, Order, Profile};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::io::Write;
use std::ops::Range;

const SCRIPT: &str = concat!(
    include_str!("../page/support.js"),
    include_str!("../page/plot.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/heat-map.js"),
    include_str!("../page/tile.js"),
    include_str!("../page/tables.js"),
    include_str!("../page/main.js"),
);

/// What a page is made from.
pub struct Report<'a> {
    /// The page shows it as text, never as markup.
    pub title: &'a str,
    /// It gives the count of tiles and the memory map.
    pub target: &'a Target,
    /// The most bytes that a tile may hold at once.
    pub budget: u64,
    /// After a failure it is the closest plan, if there is one, and need not be able to run.
    pub program: Option<(Function<'a>, &'a Profile)>,
    /// `None` if the compilation fitted.
    pub failure: Option<Failure>,
}

/// Why a compilation did not fit. It reads from the JSON of `ipu_memory::Failure`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    /// The whole error.
    pub message: String,
    /// Remedies to try, in order.
    pub advice: Vec<String>,
    /// `None` if no tile has room, however the model is cut.
    pub tile: Option<usize>,
    /// A place in the package's steps, if there is a package.
    pub step: usize,
    /// The name of the op that is running at `step`, if it has one.
    pub op: Option<String>,
    /// With no program to show, the page draws these instead.
    #[serde(skip_serializing)]
    pub buffers: Vec<Suspect>,
}

/// A buffer that has a part in a failure.
#[derive(Clone, Debug, Deserialize)]
pub struct Suspect {
    name: String,
    size: u64,
    live: Range<usize>,
}

impl Report<'_> {
    /// All that the page shows.
    pub fn data(&self) -> Value {
        let (target, mut failure) = (self.target, self.failure.clone());
        let mut data = json!({
            "title": self.title,
            "target": target.name,
            "tiles": target.tiles,
            "budget": self.budget,
            "usable": target.memory.usable,
            "regions": [target.memory.executable, target.memory.interleaved],
        });
        if let Some((function, profile)) = self.program {
            let (package, events) = (function.package, function.events());
            if let Some(failure) = &mut failure {
                failure.step = memory::first_run_of(failure.step, &events);
            }
            data["memory"] = json!(memory::Memory::of(package, &events));
            data["summary"] = summary::of(package, &events, profile);
            data["timeline"] = timeline::of(profile);
            data["ops"] = ops::of(function, profile);
            data["kernels"] =
                profile.table(&Filter::default(), Group::Kernel, Order::default()).to_json();
        } else if let Some(failure) = failure.as_ref().filter(|it| !it.buffers.is_empty()) {
            data["memory"] = json!(memory::Memory::of_suspects(failure, target));
        }
        data["failure"] = json!(failure);
        data
    }

    /// One file that needs no other: the style, the scripts and the data are all inside.
    pub fn to_html(&self) -> String {
        let mut packer = DeflateEncoder::new(Vec::new(), Compression::default());
        let packed =
            packer.write_all(self.data().to_string().as_bytes()).and_then(|()| packer.finish());
        include_str!("../page/page.html")
            .replace("/*STYLE*/", include_str!("../page/page.css"))
            .replace("/*SCRIPT*/", SCRIPT)
            .replace("/*DATA*/", &BASE64_STANDARD.encode(packed.expect("memory can be written to")))
    }
}
