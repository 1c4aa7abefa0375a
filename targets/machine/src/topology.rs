//! Where tiles lie on the die, and how long a word takes from one to another.
//!
//! Programs number tiles *logically*, in pairs that snake up and down the columns. The fabric
//! knows them by *physical* numbers: 64 times the row, plus the column. ipu-stack recovered the
//! numbering and the delays from the SDK's programs.

use crate::Target;

/// The physical numbers of one row.
pub const COLUMNS: u32 = 64;
/// The rows of a real chip. A larger one has more, and the same columns.
const ROWS: u32 = 23;
/// From selecting a source to the landing of its first word, in row 0.
const LEAST_LANDING_CYCLES: i64 = 52;

/// The arrangement of one machine's tiles.
#[derive(Clone, Copy, Debug)]
pub struct Topology {
    rows: u32,
}

/// A tile, by its physical number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Physical(pub u32);

impl Target {
    /// It does not depend on how many tiles are in use.
    pub fn topology(&self) -> Topology {
        Topology { rows: ROWS.max(((self.tiles + self.spare_tiles) as u32).div_ceil(COLUMNS)) }
    }
}

impl Topology {
    /// Where a logical tile lies.
    pub fn physical(self, tile: usize) -> Physical {
        let (pair, member) = (tile as u32 / 2, tile as u32 % 2);
        let (strip, along) = (pair / self.rows, pair % self.rows);
        Physical(COLUMNS * self.snaked(strip, along) + strip / 2 * 4 + 2 * member + strip % 2)
    }

    /// The inverse. `None` beyond the last row.
    pub fn logical(self, Physical(number): Physical) -> Option<usize> {
        let (row, column) = (number / COLUMNS, number % COLUMNS);
        let strip = column / 4 * 2 + column % 2;
        let pair = (row < self.rows).then(|| strip * self.rows + self.snaked(strip, row))?;
        Some((2 * pair + column / 2 % 2) as usize)
    }

    fn snaked(self, strip: u32, row: u32) -> u32 {
        if strip.is_multiple_of(2) { row } else { self.rows - 1 - row }
    }

    /// The largest [`Physical::landing_cycles`].
    pub fn most_landing_cycles(self) -> i64 {
        Physical(COLUMNS * (self.rows - 1)).landing_cycles()
    }
}

impl Physical {
    /// Each takes a word two cycles further from the fabric.
    pub fn row(self) -> i64 {
        (self.0 / COLUMNS).into()
    }

    /// Tiles of one column share their delays along the fabric.
    pub fn column(self) -> usize {
        (self.0 % COLUMNS) as usize
    }

    /// The other tile of its pair.
    pub fn partner(self) -> Self {
        Self(self.0 ^ 2)
    }

    /// Which side of the fabric it is on, its group of four columns along it, and which
    /// way it faces in that group.
    fn site(self) -> (i64, i64, i64) {
        let (side, group) = (self.0 / 32 % 2, self.0 / 4 % 8);
        (
            side.into(),
            if side == 0 { group } else { 7 - group }.into(),
            (side ^ (self.0 % 2)).into(),
        )
    }

    /// How far along the fabric a word travels to `receiver`, and which way.
    fn travel(self, receiver: Self) -> i64 {
        let ((_, from, facing), (_, to, far)) = (self.site(), receiver.site());
        let tap = 1 + i64::from(receiver.0 / 2 % 2);
        6 * (to - from - facing) + if far == 0 { tap } else { 6 - tap }
    }

    /// The bit of a send's last operand that leads to `receiver`.
    pub fn direction(self, receiver: Self) -> u32 {
        if self.travel(receiver) > 0 { 1 } else { 2 }
    }

    /// From the cycle in which a word leaves to that in which `receiver` must select this tile.
    /// It may be negative.
    pub fn select_cycles(self, receiver: Self) -> i64 {
        let ((own_side, from, _), (side, to, _)) = (self.site(), receiver.site());
        let skew = if side == 0 { 5 * (from - to) + 16 * own_side } else { 3 * (from - to) };
        self.travel(receiver).abs() + skew + 2 * (self.row() - receiver.row()) - 30
    }

    /// From the cycle in which it selects a source to that in which the first word is written.
    pub fn landing_cycles(self) -> i64 {
        LEAST_LANDING_CYCLES + 2 * self.row()
    }

    /// From the cycle in which a word leaves to that in which `receiver` writes it. A pair
    /// waits for the later of its two tiles.
    pub fn route_cycles(self, receiver: Self, is_paired: bool) -> i64 {
        let other = if is_paired { receiver.partner() } else { receiver };
        self.select_cycles(receiver).max(self.select_cycles(other)) + receiver.landing_cycles()
    }

    /// Whether `receiver` is the tile of its pair that selects this one as a paired source.
    pub fn is_selected_by(self, receiver: Self) -> bool {
        self.select_cycles(receiver) < self.select_cycles(receiver.partner())
    }
}
