// RUN: ipu-opt %s --ipu-rewrite --ipu-precision=precision=f16 | FileCheck %s --check-prefix=KEPT
// RUN: ipu-opt %s --inline | FileCheck %s --check-prefix=INLINED
// RUN: ipu-opt %s --ipu-pipeline=tiles=4 | FileCheck %s --check-prefix=PLACED
// RUN: ipu run %s --entry twice --tiles 4 --check | FileCheck %s --check-prefix=RAN
// RUN: not ipu run %s --tiles 4 2>&1 | FileCheck %s --check-prefix=UNNAMED
// RUN: not ipu run %s --entry thrice 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// KEPT: module attributes {{.*}} my.origin = "a test"
// KEPT: func.func private @layer
// KEPT: nn.contract
// KEPT: func.func @once{{.*}}my.hot
// KEPT: call @layer
// KEPT: func.func @twice
// KEPT-COUNT-2: call @layer

// INLINED-NOT: @layer

// PLACED: func.func @once
// PLACED: tile.compute
// PLACED: func.func @twice
// PLACED: tile.compute

// RAN: agrees with the reference interpreter
// UNNAMED: name one of its functions with --entry: @once, @twice
// UNKNOWN: there is no function "thrice"; there are @once, @twice

!x = tensor<4x32xf32>

module attributes {my.origin = "a test"} {
  func.func private @layer(%x: !x) -> !x {
    %w = nn.random seed 1 deviation 0.1 : tensor<32x32xf32>
    %0 = nn.contract "mk,kn->mn" %x, %w : !x, tensor<32x32xf32> -> !x
    %1 = nn.relu %0 : !x -> !x
    return %1 : !x
  }

  func.func @once(%x: !x) -> !x attributes {my.hot} {
    %0 = call @layer(%x) : (!x) -> !x
    return %0 : !x
  }

  func.func @twice(%x: !x) -> !x {
    %0 = call @layer(%x) : (!x) -> !x
    %1 = call @layer(%0) : (!x) -> !x
    return %1 : !x
  }
}
