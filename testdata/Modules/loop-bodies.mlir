// RUN: ipu-opt %s --ipu-rewrite | FileCheck %s --check-prefix=WHOLE
// RUN: ipu-opt %s --inline --convert-linalg-to-nn --ipu-pipeline=tiles=4 | FileCheck %s --check-prefix=PLACED
// RUN: ipu run %s --tiles 4 --entry calls --entry upstream --entry upstream --checked --check

// Until its calls are inlined and upstream's ops converted, a loop is kept as it is.
// WHOLE-LABEL: @calls
// WHOLE: nn.repeat 3
// WHOLE: call @layer
// WHOLE-LABEL: @upstream
// WHOLE: nn.repeat 4
// WHOLE: arith.addf

// PLACED-LABEL: @calls
// PLACED: tile.repeat 3
// PLACED-LABEL: @upstream
// PLACED: tile.state = @sum
// PLACED: tile.repeat 4

!t = tensor<8xf32>
nn.state @sum : !t

func.func private @layer(%x: !t) -> !t {
  %0 = nn.tanh %x : !t -> !t
  return %0 : !t
}

func.func @calls(%x: !t) -> !t {
  %0 = nn.repeat 3 carry %h = %x : !t -> !t {
    %1 = func.call @layer(%h) : (!t) -> !t
    nn.yield %1 : !t
  }
  return %0 : !t
}

func.func @upstream(%x: !t, %y: !t) -> !t {
  %0 = nn.repeat 4 carry %h = %x : !t each %z = [%x, %y, %y, %x] : !t -> !t {
    %old = nn.load @sum : !t
    %new = arith.addf %old, %h : !t
    nn.store %new to @sum : !t
    %1 = arith.mulf %new, %z : !t
    %2 = math.tanh %1 : !t
    nn.yield %2 : !t
  }
  return %0 : !t
}
