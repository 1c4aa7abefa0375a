// RUN: ipu-opt %s --ipu-precision=precision=f16 | FileCheck %s

// One function for each rule of docs/precision.md.

!t = tensor<8x8xf32>

// Products and elementwise ops narrow. Inputs and outputs keep their types.
// CHECK-LABEL: @plain
// CHECK: nn.cast %arg0 {{.*}} -> tensor<8x8xf16>
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf16>
// CHECK: nn.relu {{.*}} -> tensor<{{.*}}xf16>
// CHECK: return {{.*}}xf32>
func.func @plain(%x: !t) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, !t -> !t
  %1 = nn.relu %0 : !t -> !t
  return %1 : !t
}

// A power stays wide, with what follows it up to a product.
// CHECK-LABEL: @statistic
// CHECK: nn.exp {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.add {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf16>
func.func @statistic(%x: !t) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.exp %x : !t -> !t
  %1 = nn.add %0, %x : !t, !t -> !t
  %2 = nn.contract "mk,kn->mn" %1, %w : !t, !t -> !t
  return %2 : !t
}

// So do a square and a sum.
// CHECK-LABEL: @square
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf16>
// CHECK: nn.mul {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.reduce {{.*}} -> tensor<{{.*}}xf32>
func.func @square(%x: !t) -> tensor<8x1xf32> {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, !t -> !t
  %1 = nn.mul %0, %0 : !t, !t -> !t
  %2 = nn.reduce sum %1 axis 1 : !t -> tensor<8x1xf32>
  return %2 : tensor<8x1xf32>
}

// A bounded function ends a wide chain.
// CHECK-LABEL: @bounded
// CHECK: nn.exp {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.tanh {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.relu {{.*}} -> tensor<{{.*}}xf16>
func.func @bounded(%x: !t) -> !t {
  %0 = nn.exp %x : !t -> !t
  %1 = nn.tanh %0 : !t -> !t
  %2 = nn.relu %1 : !t -> !t
  return %2 : !t
}

// A mask that is an input never meets f16.
// CHECK-LABEL: @mask
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf16>
// CHECK: nn.add {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.softmax {{.*}} -> tensor<{{.*}}xf32>
func.func @mask(%x: !t, %mask: !t) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, !t -> !t
  %1 = nn.add %0, %mask : !t, !t -> !t
  %2 = nn.softmax %1 axis 1 : !t -> !t
  return %2 : !t
}

// With none, a softmax narrows.
// CHECK-LABEL: @no_mask
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf16>
// CHECK: nn.softmax {{.*}} -> tensor<{{.*}}xf16>
func.func @no_mask(%x: !t) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, !t -> !t
  %1 = nn.softmax %0 axis 1 : !t -> !t
  return %1 : !t
}

// A constant above the range keeps its reader wide, through a product.
// CHECK-LABEL: @too_large
// CHECK: nn.mul {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf32>
func.func @too_large(%x: !t) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %c = nn.constant dense<1.0e6> : tensor<f32>
  %0 = nn.mul %x, %c : !t, tensor<f32> -> !t
  %1 = nn.contract "mk,kn->mn" %0, %w : !t, !t -> !t
  return %1 : !t
}

// So does a weight below it.
// CHECK-LABEL: @too_small
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf32>
func.func @too_small(%x: !t) -> !t {
  %w = nn.random seed 1 deviation 1.0e-7 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, !t -> !t
  return %0 : !t
}

// A bias may be as small as it likes.
// CHECK-LABEL: @small_bias
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf16>
// CHECK: nn.add {{.*}} -> tensor<{{.*}}xf16>
func.func @small_bias(%x: !t) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %b = nn.splat 1.0e-7 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, !t -> !t
  %1 = nn.add %0, %b : !t, !t -> !t
  return %1 : !t
}

// What comes from an integer is wide through its first product.
// CHECK-LABEL: @integers
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf16>
func.func @integers(%i: tensor<8x8xi32>) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.cast %i : tensor<8x8xi32> -> !t
  %1 = nn.contract "mk,kn->mn" %0, %w : !t, !t -> !t
  %2 = nn.contract "mk,kn->mn" %1, %w : !t, !t -> !t
  return %2 : !t
}

// A comparison sees nothing that was rounded.
// CHECK-LABEL: @comparison
// CHECK-NOT: f16
// CHECK: return
func.func @comparison(%x: !t) -> tensor<8x8xi1> {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, !t -> !t
  %1 = nn.less %0, %x : !t, !t -> tensor<8x8xi1>
  return %1 : tensor<8x8xi1>
}

// Nor does a floor.
// CHECK-LABEL: @floor
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.floor {{.*}} -> tensor<{{.*}}xf32>
func.func @floor(%x: !t) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, !t -> !t
  %1 = nn.floor %0 : !t -> !t
  return %1 : !t
}

// The chip's f16 has no infinity.
// CHECK-LABEL: @infinity
// CHECK: nn.select {{.*}} -> tensor<{{.*}}xf32>
func.func @infinity(%x: !t, %keep: tensor<8x8xi1>) -> !t {
  %c = nn.constant dense<0xFF800000> : tensor<f32>
  %0 = nn.select %keep, %x, %c : tensor<8x8xi1>, !t, tensor<f32> -> !t
  return %0 : !t
}

// Small shares would flush to zero.
// CHECK-LABEL: @logarithm
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf16>
// CHECK: nn.sigmoid {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.log {{.*}} -> tensor<{{.*}}xf32>
func.func @logarithm(%x: !t) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w : !t, !t -> !t
  %1 = nn.sigmoid %0 : !t -> !t
  %2 = nn.log %1 : !t -> !t
  return %2 : !t
}

// There is no arithmetic to speed up.
// CHECK-LABEL: @movement
// CHECK-NOT: f16
// CHECK: return
func.func @movement(%x: !t) -> !t {
  %0 = nn.transpose %x [1, 0] : !t -> !t
  return %0 : !t
}

// What follows the model's own cast stays in f32.
// CHECK-LABEL: @own_cast
// CHECK: nn.cast {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.relu {{.*}} -> tensor<{{.*}}xf32>
func.func @own_cast(%x: tensor<8x8xf16>) -> !t {
  %0 = nn.cast %x : tensor<8x8xf16> -> !t
  %1 = nn.relu %0 : !t -> !t
  return %1 : !t
}

// A pin holds for its op alone.
// CHECK-LABEL: @pinned
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf32>
// CHECK: nn.relu {{.*}} -> tensor<{{.*}}xf16>
func.func @pinned(%x: !t) -> !t {
  %w = nn.random seed 1 deviation 0.1 : !t
  %0 = nn.contract "mk,kn->mn" %x, %w {ipu.pin = "f32"} : !t, !t -> !t
  %1 = nn.relu %0 : !t -> !t
  return %1 : !t
}

// A total that is rounded in every run would stop growing.
// CHECK-LABEL: @running_total
// CHECK: nn.contract {{.*}} -> tensor<{{.*}}xf16>
// CHECK: nn.add {{.*}} -> tensor<{{.*}}xf32>
nn.state @total : !t

func.func @running_total(%x: !t) {
  %old = nn.load @total : !t
  %0 = nn.contract "mk,kn->mn" %x, %old : !t, !t -> !t
  %new = nn.add %old, %0 : !t, !t -> !t
  nn.store %new to @total : !t
  return
}

// A mask in f16 leaves room for the scores, so that their sum raises no flag.
// CHECK-LABEL: @finite_mask
// CHECK: nn.constant dense<-4.915200e+04> : tensor<f16>
// CHECK: nn.softmax {{.*}} masked : tensor<8x8xf16>
func.func @finite_mask(%x: !t, %keep: tensor<8x8xi1>) -> !t {
  %zero = nn.constant dense<0.0> : tensor<f32>
  %hidden = nn.constant dense<0xFF800000> : tensor<f32>
  %mask = nn.select %keep, %zero, %hidden : tensor<8x8xi1>, tensor<f32>, tensor<f32> -> !t
  %0 = nn.contract "mk,nk->mn" %x, %x : !t, !t -> !t
  %1 = nn.add %0, %mask : !t, !t -> !t
  %2 = nn.softmax %1 axis 1 masked : !t -> !t
  return %2 : !t
}
