// RUN: ipu-opt %s --split-input-file --verify-diagnostics --ipu-vertices

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @host_transfer(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  // expected-error@+1 {{cannot have tile.from_host in its body}}
  tile.repeat 2 {
    tile.from_host %x to %a : tensor<4xf32> to !b
    tile.yield
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @no_step(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  // expected-error@+1 {{needs a step in its body}}
  tile.repeat 2 {
    tile.yield
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @sequence_of_inputs(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  // expected-error@+1 {{needs sequences of buffers that tile.preload fills}}
  tile.repeat 2 each %w = [%a, %a] : !b {
    tile.compute @relu ins(%w : !b) outs(%a : !b)
    tile.yield
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @sequence_written(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  %c = nn.constant dense<1.0> : tensor<4xf32>
  %k = tile.buffer : !b
  tile.preload %c to %k : tensor<4xf32> to !b
  // expected-error@+1 {{writes to a sequence}}
  tile.repeat 2 each %w = [%k, %k] : !b {
    tile.compute @relu ins(%a : !b) outs(%w : !b)
    tile.yield
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @scales_without_f8(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  // expected-error@+1 {{has `scales` that are not a step's f8 scales for each trip}}
  tile.repeat 2 {
    tile.compute @relu ins(%a : !b) outs(%a : !b) scales [0, 1]
    tile.yield
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @scales_outside(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  // expected-error@+1 {{has `scales` outside a tile.repeat}}
  tile.compute @relu ins(%a : !b) outs(%a : !b) scales [0, 1]
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @result_scale(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  // expected-error@+1 {{needs results of the scales that it yields}}
  %0 = tile.repeat 2 -> memref<4xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [4], order [d0]>, scale = 1}> {
    %n = tile.buffer : memref<4xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [4], order [d0]>, scale = 2}>
    tile.yield %n : memref<4xf8E4M3FNUZ, {layout = #nn.layout<grid [], grain [4], order [d0]>, scale = 2}>
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @carried_twice(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  // expected-error@+1 {{carries one buffer twice}}
  %0:2 = tile.repeat 2 carry %h = %a : !b carry %g = %a : !b -> (!b, !b) {
    %n = tile.buffer : !b
    tile.compute @relu ins(%h : !b) outs(%n : !b)
    tile.yield %n, %n : !b, !b
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @yields_an_outer_buffer(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  %n = tile.buffer : !b
  // expected-error@+1 {{must yield a buffer that its body declares and writes}}
  %0 = tile.repeat 2 carry %h = %a : !b -> !b {
    tile.compute @relu ins(%h : !b) outs(%n : !b)
    tile.yield %n : !b
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @carried_weight(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  %c = nn.constant dense<1.0> : tensor<4xf32>
  %k = tile.buffer : !b
  tile.preload %c to %k : tensor<4xf32> to !b
  // expected-error@+1 {{cannot carry a weight}}
  %0 = tile.repeat 2 carry %h = %k : !b -> !b {
    %n = tile.buffer : !b
    tile.compute @relu ins(%a : !b) outs(%n : !b)
    tile.yield %n : !b
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @read_while_written(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  // expected-error@+1 {{overwrites a carried value that is still in use}}
  %0 = tile.repeat 2 carry %h = %a : !b -> !b {
    %n = tile.buffer : !b
    tile.compute @relu ins(%h : !b) outs(%n : !b)
    tile.yield %n : !b
  }
  return
}

// -----

!b = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>
tile.vertex @relu #tile.kernel<map relu($0:f32)>
func.func @read_after_the_loop(%x: tensor<4xf32>) {
  %a = tile.buffer : !b
  tile.from_host %x to %a : tensor<4xf32> to !b
  // expected-error@+1 {{overwrites a carried value that is still in use}}
  %0 = tile.repeat 2 carry %h = %a : !b -> !b {
    %t = tile.buffer : !b
    %n = tile.buffer : !b
    tile.compute @relu ins(%h : !b) outs(%t : !b)
    tile.compute @relu ins(%t : !b) outs(%n : !b)
    tile.yield %n : !b
  }
  tile.compute @relu ins(%a : !b) outs(%0 : !b)
  return
}
