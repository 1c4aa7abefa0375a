// Each vertex here is just over the limit. Without its marked part it is just within.

// RUN: sed 's/^..FLOAT //' %s > %t.float.mlir
// RUN: not ipu-opt %t.float.mlir --ipu-vertices 2>&1 | FileCheck %s --check-prefix=VALUES
// RUN: sed 's/gelu(.1:f16)/$1:f16/' %t.float.mlir | ipu-opt --ipu-vertices
// RUN: sed 's/^..INTEGER //' %s > %t.integer.mlir
// RUN: not ipu-opt %t.integer.mlir --ipu-vertices 2>&1 | FileCheck %s --check-prefix=ADDRESSES
// RUN: sed 's/.4:f16/1.0:f16/' %t.integer.mlir | ipu-opt --ipu-vertices

// VALUES: vertex @v needs 7 integer and 10 float registers, and ipu21 has 12 integer and 8 float registers
//FLOAT tile.vertex @v #tile.kernel<map add(gelu($0:f16), gelu($1:f16))>

// ADDRESSES: vertex @v needs 13 integer and 4 float registers
//INTEGER tile.vertex @v #tile.kernel<map add($0:f16, add($1:f16, add($2:f16, add($3:f16, $4:f16))))>

!row = memref<4xf32, #nn.layout<grid [], grain [4], order [d0]>>

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = tile.buffer : !row
  tile.from_host %x to %a : tensor<4xf32> to !row
  %y = tile.to_host %a : !row -> tensor<4xf32>
  return %y : tensor<4xf32>
}
