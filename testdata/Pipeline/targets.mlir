// RUN: ipu run %s --target ipu2 --tiles 4 --checked --check
// RUN: not ipu compile %s --target ipu2 --precision f8 2>&1 | FileCheck %s --check-prefix=F8
// RUN: not ipu compile %s --target ipu2 --pin product=f8 2>&1 | FileCheck %s --check-prefix=F8
// F8: error: ipu2 has no f8; use f16, f32 or auto

// RUN: ipu compile %s --precision f8 --emit precision -o %t.f8.mlir
// RUN: not ipu compile %t.f8.mlir --target ipu2 2>&1 | FileCheck %s --check-prefix=TYPED
// RUN: ipu compile %t.f8.mlir --tiles 4 --emit tile | sed 's/ipu.tiles/ipu.target = "ipu2", &/' > %t.tile.mlir
// RUN: not ipu compile %t.tile.mlir 2>&1 | FileCheck %s --check-prefix=TYPED
// TYPED: error: {{.+}}: ipu2 has no f8

// The IR holds a target file's contents, so it goes on without the file.
// RUN: cp %S/Inputs/invented.toml %t.toml
// RUN: ipu compile %s --target %t.toml --tiles 8 -o %t.whole.ipu
// RUN: ipu-opt %s --ipu-rewrite="target=%t.toml tiles=8" -o %t.mlir
// RUN: rm %t.toml
// RUN: ipu compile %t.mlir -o %t.resumed.ipu
// RUN: cmp %t.whole.ipu %t.resumed.ipu
// RUN: ipu run %t.resumed.ipu --checked

// RUN: not ipu compile %s --target %S/Inputs/invented.toml --tiles 301 2>&1 | FileCheck %s --check-prefix=TILES
// TILES: invented can run on 1 to 300 tiles, not 301

// RUN: not ipu compile %s --target ipu3 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: there is no target "ipu3"; give one of ipu21, ipu2, or a .toml file

// RUN: not ipu compile %s --target %t.toml 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: cannot read the target file {{.*}}.toml

// RUN: sed 's/workers = 8/workers = 0/' %S/Inputs/invented.toml > %t.bad.toml
// RUN: not ipu compile %s --target %t.bad.toml 2>&1 | FileCheck %s --check-prefix=BAD
// RUN: not ipu-opt %s --ipu-pipeline=target=%t.bad.toml 2>&1 | FileCheck %s --check-prefix=BAD
// BAD: bad.toml:5:11: {{.*}}`workers` must be from 1 to 32, not 0

func.func @main(%x: tensor<24x64xf32> loc("x"), %w: tensor<64x48xf32> loc("w")) -> tensor<24x48xf32> {
  %0 = nn.contract "mk,kn->mn" %x, %w
      : tensor<24x64xf32>, tensor<64x48xf32> -> tensor<24x48xf32> loc("product")
  %1 = nn.tanh %0 : tensor<24x48xf32> -> tensor<24x48xf32> loc("tanh")
  return %1 : tensor<24x48xf32>
}
