// RUN: ipu-demo-opt %s --ipu-rewrite | FileCheck %s --check-prefix=REWRITTEN
// RUN: ipu-demo-opt %s --ipu-pipeline=tiles=4 | FileCheck %s --check-prefix=PLACED
// RUN: ipu-demo run %s --tiles 4 --check --checked --profile %t.profile | FileCheck %s --check-prefix=RAN
// RUN: ipu-demo profile %t.profile | FileCheck %s --check-prefix=PROFILE

// REWRITTEN-NOT: nn.reduce
// REWRITTEN: demo.rms_norm %arg0, %arg1 epsilon
// PLACED: tile.vertex @demo_rms_norm_f32
// RAN: agrees with the reference interpreter
// PROFILE: demo_rms_norm_f32

!x = tensor<24x40xf32>
!row = tensor<24x1xf32>

func.func @main(%x: !x, %scale: tensor<40xf32>) -> !x {
  %epsilon = nn.constant dense<1.0e-6> : tensor<f32>
  %squares = nn.mul %x, %x : !x, !x -> !x
  %mean = nn.reduce mean %squares axis 1 : !x -> !row
  %padded = nn.add %mean, %epsilon : !row, tensor<f32> -> !row
  %root = nn.sqrt %padded : !row -> !row
  %unit = nn.div %x, %root : !x, !row -> !x
  %y = nn.mul %unit, %scale : !x, tensor<40xf32> -> !x
  return %y : !x
}
