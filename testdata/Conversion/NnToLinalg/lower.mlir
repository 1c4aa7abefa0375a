// python/tests/test_linalg.py runs every op's linalg form with upstream's tools.
// RUN: ipu-opt %s --convert-nn-to-linalg | mlir-opt --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

// f16 is summed in f32, and rounded once.
// CHECK: func.func @main(%arg0: tensor<4x8xf16> {nn.name = "x \22quoted\22"}
// CHECK: linalg.fill {{.*}} -> tensor<4x4xf32> loc("gram")
// CHECK: linalg.generic {{.*}} -> (d0, d2)>, {{.*}} -> (d1, d2)>, {{.*}} -> (d0, d1)>]
// CHECK-SAME: ["parallel", "parallel", "reduction"]
// CHECK: arith.mulf {{.*}} : f32
// CHECK: arith.addf
// CHECK: arith.truncf {{.*}} : f32 to f16 loc("gram")
func.func @main(%x: tensor<4x8xf16> {nn.name = "x \"quoted\""}) -> tensor<4x4xf16> {
  %0 = nn.contract "mk,nk->mn" %x, %x : tensor<4x8xf16>, tensor<4x8xf16> -> tensor<4x4xf16> loc("gram")
  return %0 : tensor<4x4xf16>
}

// RUN: not ipu-opt %s --ipu-pipeline=tiles=1 --convert-nn-to-linalg 2>&1 | FileCheck %s --check-prefix=TILES
// TILES: lower.mlir:12:1: error: tile ops have no linalg form
