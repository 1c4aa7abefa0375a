#layout = #nn.layout<grid [d1:3], grain [1, 4], order [d0, d1]>
#layout1 = #nn.layout<grid [], grain [4], order [d0]>
#layout2 = #nn.layout<grid [*:3], grain [4], order [d0]>
#layout3 = #nn.layout<grid [d1:3], grain [4, 4], order [d0, d1]>
#layout4 = #nn.layout<grid [d0:4], grain [1, 16], order [d1/16, d0]>
#layout5 = #nn.layout<grid [*:4], grain [16, 16], order [d1/16, d0], interleaved>
#layout6 = #nn.layout<grid [d0:4], grain [1, 16], order [d1/16, d0], interleaved>
#layout7 = #nn.layout<grid [d0:2, *:2], grain [1, 16], order [d1/16, d0]>
#layout8 = #nn.layout<grid [d1:3], grain [4, 4], order [d1, d0]>
#layout9 = #nn.layout<grid [*:2, d1:2], grain [16, 16], order [d0/16, d1], interleaved>
#layout10 = #nn.layout<grid [d0:2, d1:2], grain [1, 16], order [d1/16, d0], interleaved>
#layout11 = #nn.layout<grid [d0:3], grain [1, 4], order [d0, d1]>
#loc1 = loc("ids")
module attributes {ipu.tiles = 4 : i64, ipu.version = 1 : i64} {
  tile.vertex @lookup_f16 #tile.kernel<lookup f16 by i64> code_bytes 464 loc(#loc)
  tile.vertex @zero_f16 #tile.kernel<zero f16> code_bytes 280 loc(#loc)
  tile.vertex @copy_f16 #tile.kernel<copy f16> code_bytes 288 loc(#loc)
  tile.vertex @amp_f16 #tile.kernel<amp f16> code_bytes 816 loc(#loc)
  tile.vertex @softmax_f16 #tile.kernel<softmax f16 by worker of add($0:f16, $1:f16) where (x:f16) {any = peak(x); top = max(any, -65504.0:f16); out = exp(sub(x, top)); total = sum(out); share = f16(div(1.0:f32, max(total, 1.0:f32))); out = mul(out, share)}> code_bytes 876 loc(#loc)
  tile.vertex @shuffle_f16 #tile.kernel<shuffle f16> code_bytes 292 loc(#loc)
  tile.vertex @layer_norm_f32 #tile.kernel<layer_norm f32 by worker of add($0:f16, $1:f16) where (x:f16, scale:f16, bias:f16) {total = sum(x); mean = div(total, width); squares = sum(mul(sub(f32(x), mean), sub(f32(x), mean))); gain = div(1.0:f32, sqrt(add(div(squares, width), 1e-5:f32))); out = add(mul(f16(mul(sub(f32(x), mean), gain)), scale), bias)}> code_bytes 1140 loc(#loc)
  func.func @main(%arg0: tensor<6xi64> {nn.name = "ids"} loc("ids")) -> (tensor<6x20xf32> {nn.name = "y"}) {
    tile.reserve stacks bytes #tile.per_tile<0: 0x6e0> at #tile.per_tile<0: 0x5c000> loc(#loc)
    tile.reserve code bytes #tile.per_tile<0: 0x1c50, 1: 0x1c78, 3: 0x1210> at #tile.per_tile<0: 0x58000> loc(#loc)
    tile.reserve exchange_programs bytes #tile.per_tile<0: 0x23b0, 1: 0x2388, 3: 0x2df0> at #tile.per_tile<0: 0x59c50, 1: 0x59c78, 3: 0x59210> loc(#loc)
    %0 = nn.constant dense<"0x8035C0B740BAE0BD80B1003900240034203800B7503D00B70032803D00AC002C00B4803140BC40B5C03A002F00B000328032002DC034A0BAC03480B5403600A400B800A800B8003800A4C03680B8803A00B18039C03660B8003140B48032C03980354038A0B8002F8031603800B58034003320BA20B80033C0B8E0B84037803000B0002A80B240B480B30032403980B300A800AF00B900300037C0B6C03680B4A038E03800B200BC80B1A0B940B900B0803900AA00AF60BBC0B4A0B9403440B400A400A400AE8037003400B1002D80348039002CC039C0B400AF00BA803620B820B8C03640B400B6803700AE403780B2C0356038002A403B80B200AF002A003880B000B30030003980B220B900AC003540B4002C80BB0024002A00350031403600B84035A0BAC0B46038C03660BBC03400B340B6002F002CA039C0B900B300AD60BBC038003B00B5003280B0803080B5C036A0B880398031E03CA0BA00AA20B900AC003340B7C0B9E0BA002F2039C0380024C0B700B200BA40BA403880B0003180B04039C03940B600B280B540390039"> : tensor<10x20xf16> loc(#loc2)
    %1 = nn.constant dense<[[0.000000e+00, 0xFC00, 0xFC00, 0xFC00, 0xFC00, 0xFC00], [0.000000e+00, 0.000000e+00, 0xFC00, 0xFC00, 0xFC00, 0xFC00], [0xFC00, 0xFC00, 0xFC00, 0xFC00, 0xFC00, 0xFC00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0xFC00, 0xFC00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0xFC00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00]]> : tensor<6x6xf16> loc(#loc3)
    %2 = nn.constant dense<[9.375000e-01, 1.453130e+00, 1.000000e+00, 7.500000e-01, 5.937500e-01, 9.687500e-01, 1.062500e+00, 8.750000e-01, 1.078130e+00, 1.234380e+00, 9.843750e-01, 1.171880e+00, 1.328130e+00, 1.093750e+00, 8.906250e-01, 1.093750e+00, 1.109380e+00, 1.421880e+00, 9.062500e-01, 6.875000e-01]> : tensor<20xf16> loc(#loc4)
    %3 = nn.constant dense<[6.250000e-02, 6.250000e-02, -7.812500e-02, 1.093750e-01, 6.250000e-02, 2.500000e-01, -1.718750e-01, -1.406250e-01, -0.000000e+00, -9.375000e-02, 2.500000e-01, 1.093750e-01, -0.000000e+00, 3.125000e-01, 9.375000e-02, 2.031250e-01, 1.562500e-01, -3.125000e-02, -3.125000e-02, 0.000000e+00]> : tensor<20xf16> loc(#loc5)
    %4 = tile.buffer : memref<10x20xf16, #layout> at #tile.per_tile<0: 0x5c6e0> loc(#loc2)
    %5 = tile.buffer : memref<6xi64, #layout1> at #tile.per_tile<0: 0x80000> loc(#loc1)
    tile.from_host %arg0 to %5 : tensor<6xi64> to memref<6xi64, #layout1> loc(#loc1)
    tile.preload %0 to %4 : tensor<10x20xf16> to memref<10x20xf16, #layout> loc(#loc2)
    %6 = tile.buffer : memref<6xi64, #layout2> at #tile.per_tile<0: 0x88080, 1: 0x80000> loc(#loc1)
    tile.exchange [
      %5 to %6 : memref<6xi64, #layout1> to memref<6xi64, #layout2>
    ] loc(#loc1)
    %7 = tile.buffer : memref<6x20xf16, #layout3> at #tile.per_tile<0: 0x88000> loc(#loc6)
    tile.compute @lookup_f16 ins(%4, %6 : memref<10x20xf16, #layout>, memref<6xi64, #layout2>) outs(%7 : memref<6x20xf16, #layout3>) over #tile.geometry<gather d0> loc(#loc6)
    %8 = tile.buffer : memref<6x20xf16, #layout4> at #tile.per_tile<0: 0x80400> loc(#loc7)
    %9 = tile.buffer : memref<6x20xf16, #layout5> at #tile.per_tile<0: 0x80000> loc(#loc7)
    tile.exchange [
      %7 to %8 : memref<6x20xf16, #layout3> to memref<6x20xf16, #layout4>,
      %7 to %9 : memref<6x20xf16, #layout3> to memref<6x20xf16, #layout5>
    ] loc(#loc7)
    tile.compute @copy_f16 ins(%7 : memref<6x20xf16, #layout3>) outs(%8 : memref<6x20xf16, #layout4>) over #tile.geometry<local same> loc(#loc7)
    tile.compute @zero_f16 outs(%8 : memref<6x20xf16, #layout4>) over #tile.geometry<padding> loc(#loc7)
    tile.compute @zero_f16 outs(%9 : memref<6x20xf16, #layout5>) over #tile.geometry<padding> loc(#loc7)
    %10 = tile.buffer : memref<6x6xf16, #layout6> at #tile.per_tile<0: 0x88080, 3: 0x88000> loc(#loc7)
    tile.compute @amp_f16 ins(%8, %9 : memref<6x20xf16, #layout4>, memref<6x20xf16, #layout5>) outs(%10 : memref<6x6xf16, #layout6>) over #tile.geometry<contract ab,cb->ac> loc(#loc7)
    %11 = tile.buffer : memref<6x6xf16, #layout4> at #tile.per_tile<0: 0x5c780, 3: 0x5c6e0> loc(#loc3)
    tile.preload %1 to %11 : tensor<6x6xf16> to memref<6x6xf16, #layout4> loc(#loc3)
    %12 = tile.buffer : memref<6x6xf16, #layout4> at #tile.per_tile<0: 0x880c0, 3: 0x88040> loc(#loc8)
    tile.compute @softmax_f16 ins(%10, %11 : memref<6x6xf16, #layout6>, memref<6x6xf16, #layout4>) outs(%12 : memref<6x6xf16, #layout4>) loc(#loc8)
    %13 = tile.buffer : memref<6x6xf16, #layout7> at #tile.per_tile<0: 0x80200> loc(#loc9)
    tile.exchange [
      %12 to %13 : memref<6x6xf16, #layout4> to memref<6x6xf16, #layout7>
    ] loc(#loc9)
    %14 = tile.buffer : memref<6x20xf16, #layout8> at #tile.per_tile<0: 0x88080> loc(#loc9)
    tile.compute @zero_f16 outs(%14 : memref<6x20xf16, #layout8>) loc(#loc9)
    tile.compute @shuffle_f16 ins(%7 : memref<6x20xf16, #layout3>) outs(%14 : memref<6x20xf16, #layout8>) over #tile.geometry<local same> loc(#loc9)
    %15 = tile.buffer : memref<6x20xf16, #layout9> at #tile.per_tile<0: 0x80000> loc(#loc9)
    tile.exchange [
      %14 to %15 : memref<6x20xf16, #layout8> to memref<6x20xf16, #layout9>
    ] loc(#loc9)
    tile.compute @zero_f16 outs(%13 : memref<6x6xf16, #layout7>) over #tile.geometry<padding> loc(#loc9)
    tile.compute @zero_f16 outs(%15 : memref<6x20xf16, #layout9>) over #tile.geometry<padding> loc(#loc9)
    %16 = tile.buffer : memref<6x20xf16, #layout10> at #tile.per_tile<0: 0x88080, 3: 0x88000> loc(#loc9)
    tile.compute @amp_f16 ins(%13, %15 : memref<6x6xf16, #layout7>, memref<6x20xf16, #layout9>) outs(%16 : memref<6x20xf16, #layout10>) over #tile.geometry<contract ab,bc->ac> loc(#loc9)
    %17 = tile.buffer : memref<6x20xf16, #layout11> at #tile.per_tile<0: 0x800a0> loc(#loc10)
    %18 = tile.buffer : memref<6x20xf16, #layout11> at #tile.per_tile<0: 0x800f0> loc(#loc10)
    %19 = tile.buffer : memref<20xf16, #layout2> at #tile.per_tile<0: 0x5c7c0> loc(#loc4)
    tile.preload %2 to %19 : tensor<20xf16> to memref<20xf16, #layout2> loc(#loc4)
    %20 = tile.buffer : memref<20xf16, #layout2> at #tile.per_tile<0: 0x5c7e8> loc(#loc5)
    tile.preload %3 to %20 : tensor<20xf16> to memref<20xf16, #layout2> loc(#loc5)
    tile.exchange [
      %16 to %17 : memref<6x20xf16, #layout10> to memref<6x20xf16, #layout11>,
      %7 to %18 : memref<6x20xf16, #layout3> to memref<6x20xf16, #layout11>
    ] loc(#loc10)
    tile.compute @copy_f16 ins(%16 : memref<6x20xf16, #layout10>) outs(%17 : memref<6x20xf16, #layout11>) over #tile.geometry<local same> loc(#loc10)
    tile.compute @copy_f16 ins(%7 : memref<6x20xf16, #layout3>) outs(%18 : memref<6x20xf16, #layout11>) over #tile.geometry<local same> loc(#loc10)
    %21 = tile.buffer : memref<6x20xf32, #layout11> at #tile.per_tile<0: 0x80000> loc(#loc11)
    tile.compute @layer_norm_f32 ins(%17, %18, %19, %20 : memref<6x20xf16, #layout11>, memref<6x20xf16, #layout11>, memref<20xf16, #layout2>, memref<20xf16, #layout2>) outs(%21 : memref<6x20xf32, #layout11>) loc(#loc11)
    %22 = tile.to_host %21 : memref<6x20xf32, #layout11> -> tensor<6x20xf32> loc(#loc11)
    return %22 : tensor<6x20xf32> loc(#loc)
  } loc(#loc)
} loc(#loc)
#loc = loc(unknown)
#loc2 = loc("table")
#loc3 = loc("mask")
#loc4 = loc("gain")
#loc5 = loc("bias")
#loc6 = loc("embed")
#loc7 = loc("scores")
#loc8 = loc("softmax")
#loc9 = loc("context")
#loc10 = loc("residual")
#loc11 = loc("norm")
