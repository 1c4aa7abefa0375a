// RUN: ipu-seq-opt %s --seq-fuse-scale | FileCheck %s
// RUN: ipu-seq compile %s --tiles 4 --emit rewritten | FileCheck %s
// RUN: ipu-seq run %s --tiles 4 --check --checked | FileCheck %s --check-prefix=RAN

// CHECK: seq.rotary {{.*}} {scale = 1.250000e-01 : f32}
// CHECK-NOT: nn.mul
// RAN: agrees with the reference interpreter

!rows = tensor<3x10x12xf32>
!angles = tensor<10x6xf32>

func.func @main(%x: !rows, %cos: !angles, %sin: !angles) -> !rows {
  %0 = seq.rotary %x, %cos, %sin {scale = 1.0 : f32} : !rows, !angles, !angles -> !rows
  %factor = nn.constant dense<0.125> : tensor<f32>
  %1 = nn.mul %0, %factor : !rows, tensor<f32> -> !rows
  return %1 : !rows
}
