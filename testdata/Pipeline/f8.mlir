// RUN: ipu compile %s --precision f8 --emit precision 2>%t.err | FileCheck %s
// RUN: FileCheck %s --check-prefix=WARNING <%t.err
// RUN: ipu compile %s --precision f8 --host-layout packed --tiles 64 --emit tile \
// RUN:   | FileCheck %s --check-prefix=TILE

// WARNING: warning: f8 scales come from seeded normal inputs

// An f32 input is rounded once, and all but the products' operands is f16.
// CHECK: nn.cast %arg0 : tensor<256x128xf32> -> tensor<256x128xf8E4M3FNUZ, {scale = -4 : i64}>
// CHECK: nn.contract {{.*}} -> tensor<256x1024xf16>
// CHECK: nn.gelu_tanh {{.*}} -> tensor<256x1024xf16>
// CHECK: nn.cast {{.*}} -> tensor<256x1024xf8E4M3FNUZ, {scale = {{.*}}}>
// CHECK: nn.contract {{.*}} -> tensor<256x128xf16>

// The host quantises the inputs, and the hidden values are cast before they are exchanged.
// TILE: tile.from_host {{.*}} to memref<256x128xf8E4M3FNUZ
// TILE: tile.compute @amp_f8E4M3FNUZ
// TILE-NOT: tile.exchange
// TILE: tile.compute @{{(paced_)?(map|pack)}}_f8E4M3FNUZ
// TILE-NOT: to memref<256x1024xf16
// TILE: tile.compute @amp_f8E4M3FNUZ
func.func @main(%x: tensor<256x128xf32>, %up: tensor<128x1024xf32>, %down: tensor<1024x128xf32>)
    -> tensor<256x128xf32> {
  %0 = nn.contract "mk,kn->mn" %x, %up
      : tensor<256x128xf32>, tensor<128x1024xf32> -> tensor<256x1024xf32>
  %1 = nn.gelu_tanh %0 : tensor<256x1024xf32> -> tensor<256x1024xf32>
  %2 = nn.contract "mk,kn->mn" %1, %down
      : tensor<256x1024xf32>, tensor<1024x128xf32> -> tensor<256x128xf32>
  return %2 : tensor<256x128xf32>
}
