// RUN: ipu-seq-opt %s --canonicalize | FileCheck %s --check-prefix=FOLDED
// RUN: ipu-seq compile %s --tiles 4 --emit asm | FileCheck %s --check-prefix=ASM
// RUN: ipu-seq run %s --tiles 4 --check --checked | FileCheck %s --check-prefix=RAN
// RUN: ipu-seq run %s --tiles 4 --check --precision f16 --engine instructions | FileCheck %s --check-prefix=RAN

// FOLDED: seq.cumsum %arg0
// FOLDED-NOT: seq.cumsum
// ASM: rpt
// ASM: f32add
// RAN: agrees with the reference interpreter

func.func @main(%x: tensor<5x9x37xf32>, %column: tensor<6x1xf32>) -> (tensor<5x9x37xf32>, tensor<6x1xf32>) {
  %0 = seq.cumsum %x : tensor<5x9x37xf32> -> tensor<5x9x37xf32>
  %1 = seq.cumsum %column : tensor<6x1xf32> -> tensor<6x1xf32>
  return %0, %1 : tensor<5x9x37xf32>, tensor<6x1xf32>
}
