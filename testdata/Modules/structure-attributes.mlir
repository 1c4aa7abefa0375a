// RUN: ipu-opt %s --ipu-precision=precision=f16 | FileCheck %s
// RUN: ipu-opt %s --ipu-pipeline=tiles=4 | FileCheck %s --check-prefix=PLACED

// These ops have no node in a graph, and keep their attributes all the same.
// CHECK: nn.repeat
// CHECK: attributes {my.loop}
// CHECK: nn.yield {my.yield}
// CHECK: nn.store {{.*}}my.store
// CHECK: return {my.return}
// PLACED: tile.repeat
// PLACED: attributes {my.loop}
// PLACED: return {my.return}

!t = tensor<8xf16>
nn.state @last : !t

func.func @main(%x: !t) -> !t {
  %0 = nn.repeat 3 carry %h = %x : !t -> !t attributes {my.loop} {
    %1 = nn.tanh %h : !t -> !t
    nn.yield {my.yield} %1 : !t
  }
  nn.store %0 to @last {my.store} : !t
  return {my.return} %0 : !t
}
