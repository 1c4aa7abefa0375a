//! Vertices, and the calls of them.

use ipu_isa::convention::{Binding, ProductWord};
use ipu_isa::{Object, Op};

/// The machine code of one kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Vertex {
    /// Profiles show it as the kernel's name.
    pub name: String,
    /// What it computes, for people to read.
    pub definition: String,
    /// What the checks and the fast engine must know of it.
    pub role: Role,
    /// It is called as [`ipu_isa::convention`] says.
    pub code: Object,
    /// Whether it stores part of a word, for which it reads and rewrites all of it.
    pub merges_words: bool,
    /// The places in its tables that are not known until the call.
    pub bindings: Vec<(usize, Binding)>,
}

/// What sets a vertex apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nothing does.
    Plain,
    /// It loads from its input and stores to its output in one cycle.
    Paced,
    /// So does a product. Its tables begin with every [`ProductWord`].
    Product {
        /// The matrix unit's instruction.
        op: Op,
        /// Whether f8 operands are 1-4-3, and not 1-5-2.
        is_143: bool,
    },
    /// Its last operand holds indices, and it traps on one that is out of range.
    Lookup {
        /// The place of the number of rows in its tables.
        rows: usize,
    },
}

/// The calls of all tiles in a compute step. Tiles with shards of one size make the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// The distinct lists of calls.
    pub variants: Vec<Vec<Call>>,
    /// For each tile that takes part, its place in `variants`.
    pub of_tile: Vec<u32>,
}

/// One entry into a vertex.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// With every operand at address 0, and the first trip's scales.
    pub table: Vec<u32>,
    /// What the code takes, with its call site, if a product's weights are in interleaved memory.
    pub cycles: u64,
    /// The same if they are not.
    pub slow_cycles: u64,
}

impl Launch {
    /// In the order in which they run. A tile that takes no part has none.
    #[inline]
    pub fn calls(&self, tile: usize) -> &[Call] {
        self.of_tile.get(tile).map_or(&[], |&variant| &self.variants[variant as usize])
    }
}

impl Vertex {
    /// How many f8 scales a repeat can give it.
    pub fn scales(&self) -> usize {
        let number = |&(_, binding): &(usize, Binding)| match binding {
            Binding::Scale(number, _) => Some(number.saturating_add(1)),
            Binding::Address(_) => None,
        };
        self.bindings.iter().filter_map(number).max().unwrap_or(0)
    }

    /// A call's table as the tile holds it. With no `scales`, those of the first trip stay.
    pub fn bind(&self, call: &Call, addresses: &[u32], scales: &[i8], table: &mut Vec<u32>) {
        table.resize(call.table.len(), 0);
        self.bind_first(call, addresses, scales, table);
    }

    /// The same for as many of its words as `table` has room for.
    #[inline]
    pub fn bind_first(&self, call: &Call, addresses: &[u32], scales: &[i8], table: &mut [u32]) {
        table.copy_from_slice(&call.table[..table.len()]);
        for &(place, binding) in &self.bindings {
            let Some(word) = table.get_mut(place) else { continue };
            *word = match binding {
                Binding::Address(operand) => word.wrapping_add(addresses[operand]),
                Binding::Scale(number, form) => scales.get(number).map_or(*word, |&it| form.of(it)),
            };
        }
    }

    /// Whether a call needs what its output held before it.
    pub fn adds_to_output(&self, call: &Call) -> bool {
        matches!(self.role, Role::Product { .. }) && call.table[ProductWord::Continues.place()] != 0
    }

    /// For a call of a look-up, the rows of the whole table.
    pub fn rows_looked_up(&self, call: &Call) -> Option<u32> {
        let Role::Lookup { rows } = self.role else { return None };
        Some(call.table[rows])
    }

    /// Whether all of the above hold up for a call with so many operands.
    pub(crate) fn suits(&self, call: &Call, operands: usize) -> bool {
        let (words, least_operands) = match self.role {
            Role::Plain => (0, 1),
            Role::Paced => (0, 2),
            Role::Product { .. } => (ProductWord::COUNT, 3),
            Role::Lookup { rows } => (rows.saturating_add(1), 3),
        };
        let is_bound = |&(place, binding): &(usize, Binding)| {
            place < call.table.len()
                && !matches!(binding, Binding::Address(operand) if operand >= operands)
        };
        call.table.len() >= words
            && call.table.len().is_multiple_of(2)
            && operands >= least_operands
            && self.bindings.iter().all(is_bound)
    }
}
