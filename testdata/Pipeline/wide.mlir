// RUN: ipu compile %s --tiles 4 --emit tile | FileCheck %s
// RUN: ipu run %s --tiles 4 --precision f16-wide --check --checked
// RUN: sed 's/f16/f32/g' %s | not ipu-opt 2>&1 | FileCheck %s --check-prefix=WRONG

// CHECK: #tile.kernel<amp f16 wide>
// WRONG: is wide, so it needs f{{16}}, not f32
func.func @main(%x: tensor<13x200xf16>, %w: tensor<200x21xf16>) -> tensor<13x21xf32> {
  %0 = nn.contract "mk,kn->mn" %x, %w wide : tensor<13x200xf16>, tensor<200x21xf16> -> tensor<13x21xf32>
  return %0 : tensor<13x21xf32>
}
