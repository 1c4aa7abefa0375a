// RUN: ipu-opt %s --ipu-precision=precision=f32 | FileCheck %s
// RUN: ipu-opt %s --ipu-pipeline=tiles=4 | FileCheck %s --check-prefix=PLACED
// RUN: ipu run %s --entry step --entry step --tiles 4 --checked --check

// Each layer has a state of its own, and they are one loop all the same.
!x = tensor<4x16xf32>
!w = tensor<16x16xf32>
nn.state @a : !x
nn.state @b : !x
nn.state @c : !x

// CHECK: nn.repeat 3
// CHECK: attributes {nn.collected = 1
// PLACED: tile.repeat 3
func.func @step(%x: !x) -> !x {
  %w0 = nn.random seed 0 deviation 0.25 : !w
  %w1 = nn.random seed 1 deviation 0.25 : !w
  %w2 = nn.random seed 2 deviation 0.25 : !w
  %a = nn.load @a : !x
  %b = nn.load @b : !x
  %c = nn.load @c : !x
  %0:4 = nn.repeat 3 carry %h = %x : !x each %w = [%w0, %w1, %w2] : !w each %old = [%a, %b, %c] : !x
      -> (!x, !x, !x, !x) attributes {nn.collected = 1} {
    %1 = nn.contract "mk,kn->mn" %h, %w : !x, !w -> !x
    %new = nn.add %old, %1 : !x, !x -> !x
    %2 = nn.tanh %new : !x -> !x
    nn.yield %2, %new : !x, !x
  }
  nn.store %0#1 to @a : !x
  nn.store %0#2 to @b : !x
  nn.store %0#3 to @c : !x
  return %0#0 : !x
}
