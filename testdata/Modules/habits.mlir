// RUN: ipu-opt %s --ipu-pipeline=tiles=4 --mlir-pass-statistics 2>&1 >/dev/null | FileCheck %s --check-prefix=STATISTICS
// RUN: ipu-opt %s --ipu-rewrite --canonicalize --mlir-print-ir-after-all --mlir-print-ir-after-change 2>&1 >/dev/null | FileCheck %s --check-prefix=CHANGES
// RUN: ipu-opt %s --ipu-pipeline="tiles=4 explain=true" 2>&1 >/dev/null | FileCheck %s --check-prefix=EXPLAINED
// RUN: ipu-opt %s --ipu-pipeline=tiles=4 --remarks-filter=ipu-plan 2>&1 >/dev/null | FileCheck %s --check-prefix=EXPLAINED
// RUN: ipu-opt %s --ipu-plan=tiles=4 --ipu-rewrite 2>&1 >/dev/null | FileCheck %s --check-prefix=LATE
// RUN: ipu run %s --tiles 4 --check --checked | FileCheck %s --check-prefix=RAN

// STATISTICS: ipu-lower
// STATISTICS: exchanges
// CHANGES: IR Dump After {{.*}}ipu-rewrite
// CHANGES-NOT: IR Dump
// EXPLAINED: habits.mlir:[[@LINE+7]]:{{.*}} remark:
// LATE: warning: ipu-rewrite has nothing to do: this IR is already at the stage `planned`
// RAN: agrees with the reference interpreter

func.func @main(%x: tensor<48xf32>) -> tensor<64xf32> {
  %w = nn.random seed 3 deviation 0.1 : tensor<64x48xf32>
  %b = nn.splat 0.5 : tensor<64xf32>
  %0 = nn.contract "mk,k->m" %w, %x : tensor<64x48xf32>, tensor<48xf32> -> tensor<64xf32>
  %1 = nn.add %0, %b : tensor<64xf32>, tensor<64xf32> -> tensor<64xf32>
  return %1 : tensor<64xf32>
}
