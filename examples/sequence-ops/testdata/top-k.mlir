// RUN: ipu-seq-opt %s --ipu-rewrite | FileCheck %s
// RUN: ipu-seq run %s --tiles 4 --check --checked | FileCheck %s --check-prefix=RAN
// RUN: ipu-seq run %s --tiles 4 --check --precision f16 --engine instructions | FileCheck %s --check-prefix=RAN

// CHECK: %[[TOP:.*]]:2 = seq.top_k
// CHECK: return %[[TOP]]#0, %[[TOP]]#1
// RAN: agrees with the reference interpreter

func.func @main(%x: tensor<11x50xf32>) -> (tensor<11x7xf32>, tensor<11x7xi64>) {
  // Whole numbers, for ties.
  %0 = nn.floor %x : tensor<11x50xf32> -> tensor<11x50xf32>
  %values, %indices = seq.top_k %0 {k = 7} : tensor<11x50xf32> -> tensor<11x7xf32>, tensor<11x7xi64>
  return %values, %indices : tensor<11x7xf32>, tensor<11x7xi64>
}
