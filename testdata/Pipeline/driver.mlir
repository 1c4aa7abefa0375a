// The pipeline is its passes, however they are named and wherever they are stopped.
// RUN: ipu compile %S/Inputs/block.mlir --tiles 7 -o %t.whole.ipu
// RUN: ipu-opt %S/Inputs/block.mlir --ipu-pipeline=tiles=7 -o %t.a.mlir
// RUN: ipu-opt %S/Inputs/block.mlir --pass-pipeline='builtin.module(ipu-rewrite,ipu-precision,ipu-plan{tiles=7})' --emit-bytecode \
// RUN:   | ipu-opt --ipu-lower | ipu-opt --ipu-vertices --mlir-print-op-generic | ipu-opt --ipu-pipeline -o %t.b.mlir
// RUN: ipu compile %t.a.mlir -o %t.a.ipu && diff %t.whole.ipu %t.a.ipu
// RUN: ipu compile %t.b.mlir -o %t.b.ipu && diff %t.whole.ipu %t.b.ipu

// Options stay with the IR until their pass has run, and then they are fixed.
// RUN: ipu compile %S/Inputs/block.mlir --tiles 7 --emit nn -o %t.c.mlir
// RUN: ipu compile %t.c.mlir -o %t.c.ipu && diff %t.whole.ipu %t.c.ipu
// RUN: not ipu compile %t.a.mlir --tiles 8 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: it is too late to set tiles to 8

// RUN: ipu-opt %S/Inputs/block.mlir --ipu-pipeline=tiles=2 --mlir-print-ir-after-all --mlir-timing -o %t.mlir 2>&1 | FileCheck %s
// CHECK: IR Dump After {{.*}}ipu-rewrite
// CHECK: nn.layer_norm
// CHECK: IR Dump After {{.*}}ipu-precision
// CHECK: IR Dump After {{.*}}ipu-plan
// CHECK: IR Dump After {{.*}}ipu-lower
// CHECK: IR Dump After {{.*}}ipu-vertices
// CHECK: IR Dump After {{.*}}ipu-place
// CHECK: tile.reserve
// CHECK: Execution time report
// CHECK: ipu-plan

// RUN: not ipu-opt %S/Inputs/block.mlir --ipu-plan=tiles=2000 2>&1 | FileCheck %s --check-prefix=TILES
// TILES: ipu21 can run on 1 to 1472 tiles, not 2000

// RUN: sh -c 'ipu-opt %S/Inputs/mlp.mlir --ipu-pipeline=tiles=1; echo exit $?' 2>&1 | FileCheck %s --check-prefix=FULL
// FULL: the model does not fit on tile 0
// FULL: exit 3

// An address edited by hand is checked before it reaches a package.
// RUN: sed 's/\(tile.buffer.*per_tile<0: \)0x[0-9a-f]*/\10xd0000/' %t.a.mlir > %t.edited.mlir
// RUN: not ipu compile %t.edited.mlir 2>&1 | FileCheck %s --check-prefix=EDITED
// EDITED: the memory plan is wrong: on tile 0

// RUN: sed 's/\(code bytes #tile.per_tile<0: \)0x[0-9a-f]*/\10x8/' %t.a.mlir > %t.short.mlir
// RUN: not ipu compile %t.short.mlir 2>&1 | FileCheck %s --check-prefix=SHORT
// SHORT: tile 0 reserves 8 bytes for code, and needs

// RUN: ipu compile %S/Inputs/block.mlir --tiles 4 --precision f16 --emit tile | grep -v 'compute @copy_f16' > %t.uncopied.mlir
// RUN: not ipu compile %t.uncopied.mlir 2>&1 | FileCheck %s --check-prefix=UNCOPIED
// UNCOPIED: part of this exchange stays on its tile

// Mistakes on the command line exit with 2.
// RUN: sh -c 'for flags in "--tiles 0" "--emit nn --json" "-o -" "-o %t.a.mlir"; do ipu compile %t.a.mlir $flags; echo exit $?; done' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=USAGE
// USAGE-COUNT-4: exit 2
