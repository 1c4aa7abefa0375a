// RUN: %roundtrip

#halves = #nn.layout<grid [], grain [1, 16], order [d1/16, d0]>
#panels = #nn.layout<grid [], grain [1, 32], order [d1/32, d0]>
#weights = #nn.layout<grid [], grain [32, 16], order [d0/32, d1]>
!wide = memref<4x48xf16, #halves>
!x = memref<4x48xf8E4M3FNUZ, {layout = #panels, scale = -4}>
!w = memref<48x48xf8E4M3FNUZ, {layout = #weights, scale = -9}>

// CHECK: #tile.kernel<pack f8E4M3FNUZ[-4](gelu($0:f16))>
tile.vertex @pack #tile.kernel<pack f8E4M3FNUZ[-4](gelu($0:f16))>
// CHECK: #tile.kernel<amp f8E4M3FNUZ>
tile.vertex @amp #tile.kernel<amp f8E4M3FNUZ>
// CHECK: #tile.kernel<map f32($0:f8E5M2FNUZ)>
tile.vertex @widen #tile.kernel<map f32($0:f8E5M2FNUZ[0])>
tile.vertex @zero #tile.kernel<zero f16>
tile.vertex @zero_f8 #tile.kernel<zero f8E4M3FNUZ>

func.func @main() {
  %wide = tile.buffer : !wide
  // CHECK: tile.buffer : memref<4x48xf8E4M3FNUZ, {layout = #layout{{.*}}, scale = -4 : i64}>
  %x = tile.buffer : !x
  %w = tile.buffer : !w
  tile.compute @zero outs(%wide : !wide)
  tile.compute @zero_f8 outs(%w : !w)
  tile.compute @pack ins(%wide : !wide) outs(%x : !x)
  tile.compute @zero_f8 outs(%x : !x) over #tile.geometry<padding>
  tile.compute @amp ins(%x, %w : !x, !w) outs(%wide : !wide) over #tile.geometry<contract ab,bc->ac>
  return
}
