#layout = #nn.layout<grid [d1:3], grain [1, 4], order [d0, d1]>
#layout1 = #nn.layout<grid [], grain [4], order [d0]>
#layout2 = #nn.layout<grid [*:3], grain [4], order [d0]>
#layout3 = #nn.layout<grid [d1:3], grain [4, 4], order [d0, d1]>
#layout4 = #nn.layout<grid [d0:2], grain [1, 8], order [d1/8, d0]>
#layout5 = #nn.layout<grid [*:2], grain [16, 8], order [d1/8, d0], interleaved>
#layout6 = #nn.layout<grid [d0:2], grain [1, 16], order [d1/16, d0], interleaved>
#layout7 = #nn.layout<grid [d0:2], grain [1, 16], order [d1/16, d0]>
#layout8 = #nn.layout<grid [d1:3], grain [4, 4], order [d1, d0]>
#layout9 = #nn.layout<grid [*:2], grain [8, 16], order [d0/8, d1], interleaved>
#layout10 = #nn.layout<grid [*:2], grain [16], order [d0/16]>
#layout11 = #nn.layout<grid [d0:2], grain [1, 16], order [d0, d1]>
#loc1 = loc("ids")
module attributes {ipu.precision = "f32", ipu.target = "{ amp = { f16 = { row_cycles = 2 }, f32 = { row_cycles = 3 }, panel_cycles = 70 }, base = \22ipu21\22, code = { call_bytes = 8 }, exchange = { barrier_cycles = 90, latency_cycles = 20, paired_word_bytes = 4, word_bytes = 2 }, formulas = { add = { launch = 100 } }, has_f8 = false, loops = { launch_cycles = 200 }, memory = { executable = { element_bytes = 8192, range = { end = 393216, start = 65536 } }, interleaved = { element_bytes = 65536, range = { end = 1310720, start = 393216 } }, stack_bytes = 4096, usable = { end = 1310720, start = 69632 } }, name = \22invented\22, registers = { float = 16, integer = 24 }, slots = { f16 = { exp = 3 } }, tiles = 300, workers = 8 }", ipu.tiles = 3 : i64, ipu.version = 1 : i64} {
  tile.vertex @lookup_f32 #tile.kernel<lookup f32 by i64> code_bytes 464 loc(#loc)
  tile.vertex @zero_f32 #tile.kernel<zero f32> code_bytes 280 loc(#loc)
  tile.vertex @copy_f32 #tile.kernel<copy f32> code_bytes 288 loc(#loc)
  tile.vertex @amp_f32 #tile.kernel<amp f32> code_bytes 816 loc(#loc)
  tile.vertex @softmax_f32 #tile.kernel<softmax f32 by worker of add($0:f32, $1:f32) where (x:f32) {any = peak(x); top = max(any, -3.4028235e38:f32); out = exp(sub(x, top)); total = sum(out); share = div(1.0:f32, max(total, 1.0:f32)); out = mul(out, share)}> code_bytes 860 loc(#loc)
  tile.vertex @shuffle_f32 #tile.kernel<shuffle f32> code_bytes 292 loc(#loc)
  tile.vertex @layer_norm_f32 #tile.kernel<layer_norm f32 by worker of add($0:f32, $1:f32) where (x:f32, scale:f32, bias:f32) {total = sum(x); mean = div(total, width); squares = sum(mul(sub(x, mean), sub(x, mean))); gain = div(1.0:f32, sqrt(add(div(squares, width), 1e-5:f32))); out = add(mul(mul(sub(x, mean), gain), scale), bias)}> code_bytes 1120 loc(#loc)
  func.func @main(%arg0: tensor<6xi64> {nn.name = "ids"} loc("ids")) -> (tensor<6x20xf32> {nn.name = "y"}) {
    tile.reserve stacks bytes #tile.per_tile<0: 0x1000> at #tile.per_tile<0: 0x11000, 2: 0x14000> loc(#loc)
    tile.reserve code bytes #tile.per_tile<0: 0x1c28, 2: 0xcc0> at #tile.per_tile<0: 0x12000> loc(#loc)
    tile.reserve exchange_programs bytes #tile.per_tile<0: 0x3d8, 2: 0x1340> at #tile.per_tile<0: 0x13c28, 2: 0x12cc0> loc(#loc)
    %0 = nn.constant dense<"0x0000B03E0000F8BE000048BF0000BCBF000030BE0000203F0000803C0000803E0000043F0000E0BE0000AA3F0000E0BE0000403E0000B03F000080BD0000803D000080BE0000303E000088BF0000A8BE0000583F0000E03D000000BE0000403E0000503E0000A03D0000983E000054BF0000983E0000B0BE0000C83E000080BC000000BF000000BD000000BF0000003F000080BC0000D83E000010BF0000503F000020BE0000303F0000D83E00000CBF0000203E000088BE0000503E0000383F0000B03E0000083F000014BF0000E03D0000303E00000C3F0000A0BE0000903E0000603E000044BF000004BF0000603E000018BF00001CBF0000E83E0000103E000000BE0000403D000050BE000088BE000070BE0000403E0000283F000070BE000000BD0000E0BD000020BF0000003E0000E03E0000D8BE0000D83E000090BE0000143F00001C3F000040BE000080BF000030BE000034BF000028BF000000BE0000303F000040BD0000E0BD00006CBF000098BE000034BF0000883E000088BE000080BC000080BC0000C0BD0000F03E0000803E000020BE0000A03D0000903E0000303F0000803D0000383F000098BE0000E0BD000040BF0000D03E000004BF000004BF0000D83E000088BE0000C0BE0000F03E0000C0BD0000E83E000050BE0000B83E00000C3F0000403D0000683F000050BE0000E0BD0000403D0000003F000010BE000060BE0000003E0000203F000050BE000024BF000080BD0000A03E000088BE0000803D000070BF0000803C0000403D0000A03E0000203E0000C83E000000BF0000A83E000054BF000098BE00000C3F0000D83E00006CBF0000983E000060BE0000C8BE0000E03D0000803D0000343F000038BF000060BE0000A0BD00006CBF0000183F0000603F0000A0BE0000403E000010BE0000103E0000B0BE0000D83E000014BF0000303F0000303E00009C3F000054BF000040BD000024BF000080BD0000603E0000E8BE000038BF00005CBF0000E03D0000243F0000183F0000803C0000F8BE000040BE000040BF000048BF0000083F000010BE0000203E000010BE0000283F0000383F0000C8BE000040BE0000B0BE0000283F0000203F"> : tensor<10x20xf32> loc(#loc2)
    %1 = nn.constant dense<[[0.000000e+00, 0xFF800000, 0xFF800000, 0xFF800000, 0xFF800000, 0xFF800000], [0.000000e+00, 0.000000e+00, 0xFF800000, 0xFF800000, 0xFF800000, 0xFF800000], [0xFF800000, 0xFF800000, 0xFF800000, 0xFF800000, 0xFF800000, 0xFF800000], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0xFF800000, 0xFF800000], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0xFF800000], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00]]> : tensor<6x6xf32> loc(#loc3)
    %2 = nn.constant dense<[9.375000e-01, 1.453125, 1.000000e+00, 7.500000e-01, 5.937500e-01, 9.687500e-01, 1.062500e+00, 8.750000e-01, 1.078125, 1.234375, 9.843750e-01, 1.171875, 1.328125, 1.093750e+00, 8.906250e-01, 1.093750e+00, 1.109375, 1.421875, 9.062500e-01, 6.875000e-01]> : tensor<20xf32> loc(#loc4)
    %3 = nn.constant dense<[6.250000e-02, 6.250000e-02, -7.812500e-02, 1.093750e-01, 6.250000e-02, 2.500000e-01, -1.718750e-01, -1.406250e-01, -0.000000e+00, -9.375000e-02, 2.500000e-01, 1.093750e-01, -0.000000e+00, 3.125000e-01, 9.375000e-02, 2.031250e-01, 1.562500e-01, -3.125000e-02, -3.125000e-02, 0.000000e+00]> : tensor<20xf32> loc(#loc5)
    %4 = tile.buffer : memref<10x20xf32, #layout> at #tile.per_tile<0: 0x14000, 2: 0x11100> loc(#loc2)
    %5 = tile.buffer : memref<6xi64, #layout1> at #tile.per_tile<0: 0x60000> loc(#loc1)
    tile.from_host %arg0 to %5 : tensor<6xi64> to memref<6xi64, #layout1> loc(#loc1)
    tile.preload %0 to %4 : tensor<10x20xf32> to memref<10x20xf32, #layout> loc(#loc2)
    %6 = tile.buffer : memref<6xi64, #layout2> at #tile.per_tile<0: 0x70100, 1: 0x60000, 2: 0x11000> loc(#loc1)
    tile.exchange [
      %5 to %6 : memref<6xi64, #layout1> to memref<6xi64, #layout2>
    ] loc(#loc1)
    %7 = tile.buffer : memref<6x20xf32, #layout3> at #tile.per_tile<0: 0x70000, 2: 0x11240> loc(#loc6)
    tile.compute @lookup_f32 ins(%4, %6 : memref<10x20xf32, #layout>, memref<6xi64, #layout2>) outs(%7 : memref<6x20xf32, #layout3>) over #tile.geometry<gather d0> loc(#loc6)
    %8 = tile.buffer : memref<6x20xf32, #layout4> at #tile.per_tile<0: 0x60600> loc(#loc7)
    %9 = tile.buffer : memref<6x20xf32, #layout5> at #tile.per_tile<0: 0x60000> loc(#loc7)
    tile.exchange [
      %7 to %8 : memref<6x20xf32, #layout3> to memref<6x20xf32, #layout4>,
      %7 to %9 : memref<6x20xf32, #layout3> to memref<6x20xf32, #layout5>
    ] loc(#loc7)
    tile.compute @copy_f32 ins(%7 : memref<6x20xf32, #layout3>) outs(%8 : memref<6x20xf32, #layout4>) over #tile.geometry<local same> loc(#loc7)
    tile.compute @zero_f32 outs(%8 : memref<6x20xf32, #layout4>) over #tile.geometry<padding> loc(#loc7)
    tile.compute @zero_f32 outs(%9 : memref<6x20xf32, #layout5>) over #tile.geometry<padding> loc(#loc7)
    %10 = tile.buffer : memref<6x6xf32, #layout6> at #tile.per_tile<0: 0x70100> loc(#loc7)
    tile.compute @amp_f32 ins(%8, %9 : memref<6x20xf32, #layout4>, memref<6x20xf32, #layout5>) outs(%10 : memref<6x6xf32, #layout6>) over #tile.geometry<contract ab,cb->ac> loc(#loc7)
    %11 = tile.buffer : memref<6x6xf32, #layout7> at #tile.per_tile<0: 0x14140> loc(#loc3)
    tile.preload %1 to %11 : tensor<6x6xf32> to memref<6x6xf32, #layout7> loc(#loc3)
    %12 = tile.buffer : memref<6x6xf32, #layout7> at #tile.per_tile<0: 0x60000> loc(#loc8)
    tile.compute @softmax_f32 ins(%10, %11 : memref<6x6xf32, #layout6>, memref<6x6xf32, #layout7>) outs(%12 : memref<6x6xf32, #layout7>) loc(#loc8)
    %13 = tile.buffer : memref<6x6xf32, #layout4> at #tile.per_tile<0: 0x70200> loc(#loc9)
    tile.compute @copy_f32 ins(%12 : memref<6x6xf32, #layout7>) outs(%13 : memref<6x6xf32, #layout4>) over #tile.geometry<local same> loc(#loc9)
    %14 = tile.buffer : memref<6x20xf32, #layout8> at #tile.per_tile<0: 0x70100, 2: 0x11000> loc(#loc9)
    tile.compute @zero_f32 outs(%14 : memref<6x20xf32, #layout8>) loc(#loc9)
    tile.compute @shuffle_f32 ins(%7 : memref<6x20xf32, #layout3>) outs(%14 : memref<6x20xf32, #layout8>) over #tile.geometry<local same> loc(#loc9)
    %15 = tile.buffer : memref<6x20xf32, #layout9> at #tile.per_tile<0: 0x60000> loc(#loc9)
    tile.exchange [
      %14 to %15 : memref<6x20xf32, #layout8> to memref<6x20xf32, #layout9>
    ] loc(#loc9)
    tile.compute @zero_f32 outs(%13 : memref<6x6xf32, #layout4>) over #tile.geometry<padding> loc(#loc9)
    tile.compute @zero_f32 outs(%15 : memref<6x20xf32, #layout9>) over #tile.geometry<padding> loc(#loc9)
    %16 = tile.buffer : memref<6x20xf32, #layout6> at #tile.per_tile<0: 0x60400> loc(#loc9)
    tile.compute @amp_f32 ins(%13, %15 : memref<6x6xf32, #layout4>, memref<6x20xf32, #layout9>) outs(%16 : memref<6x20xf32, #layout6>) over #tile.geometry<contract ab,bc->ac> loc(#loc9)
    %17 = tile.buffer : memref<6x20xf32, #layout7> at #tile.per_tile<0: 0x60000> loc(#loc10)
    %18 = tile.buffer : memref<20xf32, #layout10> at #tile.per_tile<0: 0x14200> loc(#loc4)
    tile.preload %2 to %18 : tensor<20xf32> to memref<20xf32, #layout10> loc(#loc4)
    %19 = tile.buffer : memref<20xf32, #layout10> at #tile.per_tile<0: 0x14280> loc(#loc5)
    tile.preload %3 to %19 : tensor<20xf32> to memref<20xf32, #layout10> loc(#loc5)
    tile.exchange [
      %7 to %17 : memref<6x20xf32, #layout3> to memref<6x20xf32, #layout7>
    ] loc(#loc10)
    tile.compute @copy_f32 ins(%7 : memref<6x20xf32, #layout3>) outs(%17 : memref<6x20xf32, #layout7>) over #tile.geometry<local same> loc(#loc10)
    %20 = tile.buffer : memref<6x20xf32, #layout7> at #tile.per_tile<0: 0x60180> loc(#loc11)
    tile.compute @layer_norm_f32 ins(%16, %17, %18, %19 : memref<6x20xf32, #layout6>, memref<6x20xf32, #layout7>, memref<20xf32, #layout10>, memref<20xf32, #layout10>) outs(%20 : memref<6x20xf32, #layout7>) loc(#loc11)
    %21 = tile.buffer : memref<6x20xf32, #layout11> at #tile.per_tile<0: 0x60000> loc(#loc11)
    tile.compute @copy_f32 ins(%20 : memref<6x20xf32, #layout7>) outs(%21 : memref<6x20xf32, #layout11>) over #tile.geometry<local same> loc(#loc11)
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
