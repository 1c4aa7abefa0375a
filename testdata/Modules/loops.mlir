// RUN: ipu-opt %s --ipu-rewrite --ipu-precision=precision=f16 --verify-diagnostics | FileCheck %s --check-prefix=TYPED
// RUN: ipu-opt %s --ipu-pipeline=tiles=4 --verify-diagnostics | FileCheck %s --check-prefix=PLACED
// RUN: ipu run %s --entry short --entry running_sums --entry over_inputs --entry scaled --tiles 4 --checked --check

!row = tensor<1x16xf32>
!rows = tensor<6x16xf32>

// Fused, this would be faster. It was written as a loop, so it stays one.
// TYPED-LABEL: @short
// TYPED: nn.repeat 3
// PLACED-LABEL: @short
// PLACED: tile.repeat 3
func.func @short(%x: tensor<1x16xf16>) -> tensor<1x16xf16> {
  %0 = nn.repeat 3 carry %h = %x : tensor<1x16xf16> -> tensor<1x16xf16> {
    %1 = nn.tanh %h : tensor<1x16xf16> -> tensor<1x16xf16>
    nn.yield %1 : tensor<1x16xf16>
  }
  return %0 : tensor<1x16xf16>
}

// Each trip reads a row of the input, adds to a state, and writes a row of the output.
// TYPED-LABEL: @running_sums
// TYPED: nn.repeat
// TYPED: nn.gather
// TYPED: nn.update
// TYPED: nn.yield
// PLACED-LABEL: @running_sums
// PLACED: tile.repeat 6
nn.state @sum : !row

func.func @running_sums(%x: !rows) -> !rows {
  %zero = nn.constant dense<0> : tensor<i32>
  %one = nn.constant dense<1> : tensor<i32>
  %none = nn.splat 0.0 : !rows
  %0:2 = nn.repeat 6 carry %sums = %none : !rows carry %t = %zero : tensor<i32> -> (!rows, tensor<i32>) {
    %row = nn.gather %x, %t axis 0 : !rows, tensor<i32> -> tensor<16xf32>
    %old = nn.load @sum : !row
    %sum = nn.add %old, %row : !row, tensor<16xf32> -> !row
    nn.store %sum to @sum : !row
    %more = nn.update %sums, %sum at %t axis 0 : !rows, !row, tensor<i32> -> !rows
    %next = nn.add %t, %one : tensor<i32>, tensor<i32> -> tensor<i32>
    nn.yield %more, %next : !rows, tensor<i32>
  }
  return %0#0 : !rows
}

// PLACED-LABEL: @over_inputs
// PLACED: tile.repeat 3
func.func @over_inputs(%a: !row, %b: !row, %c: !row) -> !row {
  %0 = nn.repeat 3 carry %h = %c : !row each %x = [%a, %b, %c] : !row -> !row {
    %1 = nn.mul %h, %x : !row, !row -> !row
    nn.yield %1 : !row
  }
  return %0 : !row
}

// PLACED-LABEL: @scaled
// PLACED: tile.repeat 2
func.func @scaled(%x: !row) -> !row {
  %two = nn.constant dense<2.5> : tensor<f32>
  %three = nn.constant dense<3.5> : tensor<f32>
  %0 = nn.repeat 2 carry %h = %x : !row each %s = [%two, %three] : tensor<f32> -> !row {
    %1 = nn.mul %h, %s : !row, tensor<f32> -> !row
    nn.yield %1 : !row
  }
  return %0 : !row
}

// Bools cannot be looked up.
func.func @masked(%x: !row, %y: !row, %a: tensor<16xi1>, %b: tensor<16xi1>) -> !row {
  %0 = nn.repeat 2 carry %h = %x : !row each %mask = [%a, %b] : tensor<16xi1> -> !row {
    // expected-warning @+1 {{this op's loop is unrolled}}
    %1 = nn.select %mask, %h, %y : tensor<16xi1>, !row, !row -> !row
    nn.yield %1 : !row
  }
  return %0 : !row
}
