// RUN: ipu-opt %s --ipu-plan=tiles=8 --mlir-print-debuginfo=false --mlir-print-local-scope | FileCheck %s
// CHECK: ipu.pin = "up=grid 2x1x4; {{[0-9]+}}:8=layout
// CHECK: nn.contract {{.*}} partials {{.*}} -> tensor<4x64x96xf16, #nn.layout<grid [d0:4, d1:2]
// CHECK: nn.relu {{.*}} -> tensor<64x96xf16, #nn.layout<grid [d1:3], grain [1, 4], order [d0, d1]>>

// An option adds to the pins of the IR.
// RUN: ipu compile %s --tiles 8 --pin "rows=grid 5x1" --pin rows=f32 --emit planned \
// RUN:   | ipu-opt --mlir-print-local-scope | FileCheck %s --check-prefix=OPTION
// RUN: ipu run %s --tiles 8 --pin "rows=grid 5x1" --pin "turn=grid 2x2" --check --checked
// OPTION: nn.contract {{.*}} partials {{.*}} -> tensor<4x64x96xf16
// OPTION: nn.softmax {{.*}} -> tensor<64x96xf32, #nn.layout<grid [d0:5]

// RUN: ipu compile %s --tiles 8 --explain | FileCheck %s --check-prefix=EXPLAIN
// EXPLAIN: "up": nn.contract -> 64x96xf16
// EXPLAIN-NEXT: pinned grid 2x1x4: {{[0-9]+}} cycles, {{[0-9]+}} bytes
// EXPLAIN: "rows": nn.softmax -> 64x96xf
// EXPLAIN-NEXT: won    grid 8x1:
// EXPLAIN-NEXT: layout grid [d0:8]
// EXPLAIN-NEXT: operands: moved in {{[0-9]+}} cycles
// EXPLAIN-NEXT: lost   grid 2x1: {{.*}}; {{[0-9]+}} cycles slower
// EXPLAIN: simulated cycles

// RUN: not ipu compile %s --tiles 8 --pin "rows=grid 1x2" 2>&1 | FileCheck %s --check-prefix=KERNEL
// KERNEL: "rows": the pin `rows=grid 1x2` cannot hold: the op's kernel cannot be cut that way

// RUN: not ipu compile %s --tiles 4 2>&1 | FileCheck %s --check-prefix=TILES
// TILES: "up": the pin `up=grid 2x1x4` cannot hold: it needs 8 tiles, and there are 4

// RUN: not ipu compile %s --pin "rows=grid 2" 2>&1 | FileCheck %s --check-prefix=COUNTS
// COUNTS: the pin `rows=grid 2` cannot hold: the grid needs 2 counts

// RUN: not ipu compile %s --pin "up=grid 1x1x1" 2>&1 | FileCheck %s --check-prefix=CLASH
// CLASH: the pin `up=grid 1x1x1` cannot hold: there is also `up=grid 2x1x4`

// RUN: not ipu compile %s --pin "down=grid 2x2" 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: the pin `down=grid 2x2` cannot hold: no op of that name

// RUN: not ipu compile %s --pin "rows=layout grid [], grain [4], order [d0]" 2>&1 | FileCheck %s --check-prefix=RANK
// RANK: the pin `rows=layout {{.*}}` cannot hold: the layout has 1 axes, the tensor 2

// RUN: not ipu compile %s --pin "rows=fast" 2>&1 | FileCheck %s --check-prefix=SYNTAX
// SYNTAX: cannot read the pin `rows=fast`

// RUN: not ipu compile %s --budget 20k 2>&1 | FileCheck %s --check-prefix=ROOM
// ROOM: does not fit
// ROOM: it fits without the pins: `up=grid 2x1x4`

// RUN: ipu compile %s --emit planned -o %t.mlir
// RUN: not ipu compile %t.mlir --pin rows=f32 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: it is too late to set pin to rows=f32

// RUN: sed 's/nn.softmax \(.*\) axis 1/& {ipu.pin = "f32"}/' %t.mlir >%t.edited.mlir
// RUN: not ipu compile %t.edited.mlir 2>&1 | FileCheck %s --check-prefix=LATE

// RUN: ipu compile %s --tiles 8 --pin "turn=grid 1x7" --pin rows=f32 --pin "rows:nn.cast=grid 3x2" --explain | FileCheck %s --check-prefix=OTHERS
// OTHERS: "rows:nn.cast": nn.cast
// OTHERS-NEXT: pinned grid 3x2
// OTHERS: "turn": nn.transpose
// OTHERS: pinned grid 1x7

func.func @main(%x: tensor<64x128xf16>, %w: tensor<128x96xf16>) -> tensor<96x64xf16> {
  %0 = nn.contract "mk,kn->mn" %x, %w {ipu.pin = "grid 2x1x4"}
      : tensor<64x128xf16>, tensor<128x96xf16> -> tensor<64x96xf16> loc("up")
  %1 = nn.relu %0 {ipu.pin = "layout grid [d1:3], grain [1, 4], order [d0, d1]"}
      : tensor<64x96xf16> -> tensor<64x96xf16>
  %2 = nn.softmax %1 axis 1 : tensor<64x96xf16> -> tensor<64x96xf16> loc("rows")
  %3 = nn.transpose %2 [1, 0] : tensor<64x96xf16> -> tensor<96x64xf16> loc("turn")
  return %3 : tensor<96x64xf16>
}
