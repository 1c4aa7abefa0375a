// RUN: ipu-opt %s --split-input-file --verify-diagnostics --ipu-rewrite

nn.state @s : tensor<8xf32>
func.func private @other()
func.func @f(%x: tensor<8xf32>) {
  nn.store %x to @s : tensor<8xf32>
  // expected-error @+1 {{'func.call' op cannot share a function with loads and stores}}
  call @other() : () -> ()
  return
}

// -----

// expected-error @+1 {{has an input called "nn.state @s", which is kept for a state}}
func.func @f(%x: tensor<8xf32> {nn.name = "nn.state @s"}) {
  return
}

// -----

#a = #nn.layout<grid [d0:2], grain [4], order [d0]>
#b = #nn.layout<grid [], grain [4], order [d0]>
nn.state @s : tensor<8xf32>
func.func @f() {
  // expected-error @+1 {{a tile program has its states as buffers}}
  %0 = nn.load @s : tensor<8xf32>
  %1 = tile.buffer : memref<8xf32, #a>
  return
}

// -----

#a = #nn.layout<grid [d0:2], grain [4], order [d0]>
#b = #nn.layout<grid [], grain [4], order [d0]>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
!m = memref<8xf32, #a>
func.func @f() {
  %zeros = nn.splat 0.0 : tensor<8xf32>
  %s = tile.buffer {tile.state = @s} : memref<8xf32, #a>
  tile.preload %zeros to %s : tensor<8xf32> to memref<8xf32, #a>
  // expected-error @+1 {{must carry a state in place}}
  %r = tile.repeat 2 carry %h = %s : !m -> !m {
    %next = tile.buffer : !m
    tile.compute @relu ins(%h : !m) outs(%next : !m)
    tile.yield %next : !m
  }
  return
}
