// An edit of a setting takes effect, or is an error.
// RUN: ipu compile %s --tiles 4 --emit rewritten | sed 's/ipu.tiles = 4/ipu.tiles = 2, ipu.precision = "f16"/' > %t.early.mlir
// RUN: ipu compile %t.early.mlir --emit placed | FileCheck %s --check-prefix=EARLY
// EARLY: ipu.tiles = 2
// EARLY: amp f16

// RUN: ipu compile %s --tiles 4 --emit planned -o %t.mlir
// RUN: sed 's/ipu.tiles = 4/ipu.tiles = 8/' %t.mlir | not ipu-opt 2>&1 | FileCheck %s -DKEY=tiles
// RUN: sed 's/ipu.tiles = 4/&, ipu.precision = "f16"/' %t.mlir > %t.late.mlir
// RUN: not ipu compile %t.late.mlir 2>&1 | FileCheck %s -DKEY=precision
// RUN: sed 's/ipu.tiles = 4/&, ipu.pin = "fc=f16"/' %t.mlir | not ipu-opt 2>&1 | FileCheck %s -DKEY=pin
// CHECK: it is too late to edit `ipu.[[KEY]]`: this IR is already at the stage `planned`

// RUN: sed 's/ipu.tiles = 4/&, ipu.budget = 64/' %t.mlir | not ipu-opt --ipu-pipeline 2>&1 | FileCheck %s --check-prefix=BUDGET
// BUDGET: does not fit

// RUN: sed 's/\(nn.contract "[^"]*" %[0-9]*, %[0-9]*\)/\1 {ipu.pin = "f16"}/' %t.mlir | not ipu-opt 2>&1 | FileCheck %s --check-prefix=PIN
// PIN: it is too late to set pin

// RUN: ipu compile %s --tiles 4 --emit placed | sed 's/\(tile.buffer.*per_tile<0: \)0x[0-9a-f]*/\10xd0000/' | not ipu-opt 2>&1 | FileCheck %s --check-prefix=PLACED
// PLACED: the memory plan is wrong
func.func @main(%x: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %0 = nn.contract "mk,kn->mn" %x, %x : tensor<16x16xf32>, tensor<16x16xf32> -> tensor<16x16xf32> loc("fc")
  return %0 : tensor<16x16xf32>
}
