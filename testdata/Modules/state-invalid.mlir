// RUN: ipu-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{cannot have a layout, or hold f8}}
nn.state @s : tensor<8xf8E4M3FNUZ>

// -----

nn.state @s : tensor<8xf32>
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 4xf32, but @s holds 8xf32}}
  nn.store %x to @s : tensor<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{needs an nn.state, not a func.func}}
  %0 = nn.load @f : tensor<8xf32>
  return
}

// -----

#a = #nn.layout<grid [d0:2], grain [4], order [d0]>
#b = #nn.layout<grid [], grain [4], order [d0]>
nn.state @s : tensor<8xf32>
func.func @f() {
  // expected-error @+1 {{cannot give a layout}}
  %0 = nn.load @s : tensor<8xf32, #a>
  return
}

// -----

#a = #nn.layout<grid [d0:2], grain [4], order [d0]>
#b = #nn.layout<grid [], grain [4], order [d0]>
nn.state @s : tensor<8xf32>
func.func @f() {
  %0 = nn.load @s : tensor<8xf32>
  %1 = nn.distribute %0 : tensor<8xf32> -> tensor<8xf32, #a>
  // expected-error @+1 {{the state @s must be loaded and stored in one layout}}
  %2 = nn.relayout %1 : tensor<8xf32, #a> -> tensor<8xf32, #b>
  nn.store %2 to @s : tensor<8xf32, #b>
  return
}

// -----

#a = #nn.layout<grid [d0:2], grain [4], order [d0]>
#b = #nn.layout<grid [], grain [4], order [d0]>
func.func @f() {
  %zeros = nn.splat 0.0 : tensor<8xf32>
  %s = tile.buffer {tile.state = @s} : memref<8xf32, #a>
  tile.preload %zeros to %s : tensor<8xf32> to memref<8xf32, #a>
  return
}
func.func @g() {
  %zeros = nn.splat 0.0 : tensor<8xf32>
  // expected-error @+1 {{the state @s must have one type, layout and address in all functions}}
  %s = tile.buffer {tile.state = @s} : memref<8xf32, #b>
  tile.preload %zeros to %s : tensor<8xf32> to memref<8xf32, #b>
  return
}

// -----

#a = #nn.layout<grid [d0:2], grain [4], order [d0]>
#b = #nn.layout<grid [], grain [4], order [d0]>
func.func @f() {
  // expected-error @+1 {{the state @s needs one tile.preload}}
  %s = tile.buffer {tile.state = @s} : memref<8xf32, #a>
  return
}

// -----

#a = #nn.layout<grid [d0:2], grain [4], order [d0]>
#b = #nn.layout<grid [], grain [4], order [d0]>
func.func @f() {
  %zeros = nn.splat 0.0 : tensor<8xf32>
  %s = tile.buffer {tile.state = @s} : memref<8xf32, #a>
  tile.preload %zeros to %s : tensor<8xf32> to memref<8xf32, #a>
  // expected-error @+1 {{the state @s has two buffers in one function}}
  %t = tile.buffer {tile.state = @s} : memref<8xf32, #a>
  return
}

// -----

#a = #nn.layout<grid [d0:2], grain [4], order [d0]>
#b = #nn.layout<grid [], grain [4], order [d0]>
func.func @f() {
  %zeros = nn.splat 0.0 : tensor<8xf32>
  %s = tile.buffer {tile.state = @s} : memref<8xf32, #a>
  tile.preload %zeros to %s : tensor<8xf32> to memref<8xf32, #a>
  tile.reserve stacks bytes #tile.per_tile<0: 0x800> at #tile.per_tile<0: 0x60000>
  return
}
// expected-error @+1 {{@g shares the chip with the functions before it}}
func.func @g() {
  %zeros = nn.splat 0.0 : tensor<8xf32>
  %s = tile.buffer {tile.state = @s} : memref<8xf32, #a>
  tile.preload %zeros to %s : tensor<8xf32> to memref<8xf32, #a>
  tile.reserve stacks bytes #tile.per_tile<0: 0x800> at #tile.per_tile<0: 0x70000>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %new: tensor<1x8xf32>, %at: tensor<i32>) {
  // expected-error @+1 {{has axis 2, but}}
  %0 = nn.update %x, %new at %at axis 2 : tensor<4x8xf32>, tensor<1x8xf32>, tensor<i32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4x8xf32>, %new: tensor<1x4xf32>, %at: tensor<i32>) {
  // expected-error @+1 {{needs a slice of 4x8xf32 along axis 0, not 1x4xf32}}
  %0 = nn.update %x, %new at %at axis 0 : tensor<4x8xf32>, tensor<1x4xf32>, tensor<i32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%x: tensor<4xi1>, %new: tensor<1xi1>, %at: tensor<i32>) {
  // expected-error @+1 {{cannot take i1}}
  %0 = nn.update %x, %new at %at axis 0 : tensor<4xi1>, tensor<1xi1>, tensor<i32> -> tensor<4xi1>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %new: tensor<1xf32>, %at: tensor<1xi32>) {
  // expected-error @+1 {{needs one integer to say where}}
  %0 = nn.update %x, %new at %at axis 0 : tensor<4xf32>, tensor<1xf32>, tensor<1xi32> -> tensor<4xf32>
  return
}
