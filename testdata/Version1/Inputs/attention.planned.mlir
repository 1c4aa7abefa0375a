#layout = #nn.layout<grid [d0:3], grain [1, 4], order [d0, d1]>
#layout1 = #nn.layout<grid [d1:3], grain [1, 4], order [d0, d1]>
#layout2 = #nn.layout<grid [], grain [4], order [d0]>
#layout3 = #nn.layout<grid [*:3], grain [4], order [d0]>
#layout4 = #nn.layout<grid [d1:3], grain [4, 4], order [d0, d1]>
#layout5 = #nn.layout<grid [d0:4], grain [1, 16], order [d1/16, d0]>
#layout6 = #nn.layout<grid [*:4], grain [16, 16], order [d1/16, d0], interleaved>
#layout7 = #nn.layout<grid [d0:4], grain [1, 16], order [d1/16, d0], interleaved>
#layout8 = #nn.layout<grid [d0:2, *:2], grain [1, 16], order [d1/16, d0]>
#layout9 = #nn.layout<grid [d1:3], grain [4, 4], order [d1, d0]>
#layout10 = #nn.layout<grid [*:2, d1:2], grain [16, 16], order [d0/16, d1], interleaved>
#layout11 = #nn.layout<grid [d0:2, d1:2], grain [1, 16], order [d1/16, d0], interleaved>
#loc1 = loc("ids")
module attributes {ipu.tiles = 4 : i64, ipu.version = 1 : i64} {
  func.func @main(%arg0: tensor<6xi64> {nn.name = "ids"} loc("ids")) -> (tensor<6x20xf32, #layout> {nn.name = "y"}) {
    %0 = nn.constant dense<"0x8035C0B740BAE0BD80B1003900240034203800B7503D00B70032803D00AC002C00B4803140BC40B5C03A002F00B000328032002DC034A0BAC03480B5403600A400B800A800B8003800A4C03680B8803A00B18039C03660B8003140B48032C03980354038A0B8002F8031603800B58034003320BA20B80033C0B8E0B84037803000B0002A80B240B480B30032403980B300A800AF00B900300037C0B6C03680B4A038E03800B200BC80B1A0B940B900B0803900AA00AF60BBC0B4A0B9403440B400A400A400AE8037003400B1002D80348039002CC039C0B400AF00BA803620B820B8C03640B400B6803700AE403780B2C0356038002A403B80B200AF002A003880B000B30030003980B220B900AC003540B4002C80BB0024002A00350031403600B84035A0BAC0B46038C03660BBC03400B340B6002F002CA039C0B900B300AD60BBC038003B00B5003280B0803080B5C036A0B880398031E03CA0BA00AA20B900AC003340B7C0B9E0BA002F2039C0380024C0B700B200BA40BA403880B0003180B04039C03940B600B280B540390039"> : tensor<10x20xf16> loc(#loc2)
    %1 = nn.distribute %0 : tensor<10x20xf16> -> tensor<10x20xf16, #layout1> loc(#loc2)
    %2 = nn.distribute %arg0 : tensor<6xi64> -> tensor<6xi64, #layout2> loc(#loc1)
    %3 = nn.relayout %2 : tensor<6xi64, #layout2> -> tensor<6xi64, #layout3> loc(#loc1)
    %4 = nn.gather %1, %3 axis 0 : tensor<10x20xf16, #layout1>, tensor<6xi64, #layout3> -> tensor<6x20xf16, #layout4> loc(#loc3)
    %5 = nn.relayout %4 : tensor<6x20xf16, #layout4> -> tensor<6x20xf16, #layout5> loc(#loc4)
    %6 = nn.relayout %4 : tensor<6x20xf16, #layout4> -> tensor<6x20xf16, #layout6> loc(#loc4)
    %7 = nn.contract "ab,cb->ac" %5, %6 : tensor<6x20xf16, #layout5>, tensor<6x20xf16, #layout6> -> tensor<6x6xf16, #layout7> loc(#loc4)
    %8 = nn.constant dense<[[0.000000e+00, 0xFC00, 0xFC00, 0xFC00, 0xFC00, 0xFC00], [0.000000e+00, 0.000000e+00, 0xFC00, 0xFC00, 0xFC00, 0xFC00], [0xFC00, 0xFC00, 0xFC00, 0xFC00, 0xFC00, 0xFC00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0xFC00, 0xFC00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0xFC00], [0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00, 0.000000e+00]]> : tensor<6x6xf16> loc(#loc5)
    %9 = nn.distribute %8 : tensor<6x6xf16> -> tensor<6x6xf16, #layout5> loc(#loc5)
    %10 = nn.add %7, %9 : tensor<6x6xf16, #layout7>, tensor<6x6xf16, #layout5> -> tensor<6x6xf16, #layout5> loc(#loc6)
    %11 = nn.softmax %10 axis 1 masked : tensor<6x6xf16, #layout5> -> tensor<6x6xf16, #layout5> loc(#loc7)
    %12 = nn.relayout %11 : tensor<6x6xf16, #layout5> -> tensor<6x6xf16, #layout8> loc(#loc8)
    %13 = nn.relayout %4 : tensor<6x20xf16, #layout4> -> tensor<6x20xf16, #layout9> loc(#loc8)
    %14 = nn.relayout %13 : tensor<6x20xf16, #layout9> -> tensor<6x20xf16, #layout10> loc(#loc8)
    %15 = nn.contract "ab,bc->ac" %12, %14 : tensor<6x6xf16, #layout8>, tensor<6x20xf16, #layout10> -> tensor<6x20xf16, #layout11> loc(#loc8)
    %16 = nn.relayout %15 : tensor<6x20xf16, #layout11> -> tensor<6x20xf16, #layout> loc(#loc9)
    %17 = nn.relayout %4 : tensor<6x20xf16, #layout4> -> tensor<6x20xf16, #layout> loc(#loc9)
    %18 = nn.add %16, %17 : tensor<6x20xf16, #layout>, tensor<6x20xf16, #layout> -> tensor<6x20xf16, #layout> loc(#loc9)
    %19 = nn.constant dense<[9.375000e-01, 1.453130e+00, 1.000000e+00, 7.500000e-01, 5.937500e-01, 9.687500e-01, 1.062500e+00, 8.750000e-01, 1.078130e+00, 1.234380e+00, 9.843750e-01, 1.171880e+00, 1.328130e+00, 1.093750e+00, 8.906250e-01, 1.093750e+00, 1.109380e+00, 1.421880e+00, 9.062500e-01, 6.875000e-01]> : tensor<20xf16> loc(#loc10)
    %20 = nn.constant dense<[6.250000e-02, 6.250000e-02, -7.812500e-02, 1.093750e-01, 6.250000e-02, 2.500000e-01, -1.718750e-01, -1.406250e-01, -0.000000e+00, -9.375000e-02, 2.500000e-01, 1.093750e-01, -0.000000e+00, 3.125000e-01, 9.375000e-02, 2.031250e-01, 1.562500e-01, -3.125000e-02, -3.125000e-02, 0.000000e+00]> : tensor<20xf16> loc(#loc11)
    %21 = nn.distribute %19 : tensor<20xf16> -> tensor<20xf16, #layout3> loc(#loc10)
    %22 = nn.distribute %20 : tensor<20xf16> -> tensor<20xf16, #layout3> loc(#loc11)
    %23 = nn.layer_norm %18, %21, %22 epsilon 9.99999974E-6 : tensor<6x20xf16, #layout>, tensor<20xf16, #layout3>, tensor<20xf16, #layout3> -> tensor<6x20xf16, #layout> loc(#loc12)
    %24 = nn.cast %23 : tensor<6x20xf16, #layout> -> tensor<6x20xf32, #layout> loc(#loc12)
    return %24 : tensor<6x20xf32, #layout> loc(#loc)
  } loc(#loc)
} loc(#loc)
#loc = loc(unknown)
#loc2 = loc("table")
#loc3 = loc("embed")
#loc4 = loc("scores")
#loc5 = loc("mask")
#loc6 = loc("masked")
#loc7 = loc("softmax")
#loc8 = loc("context")
#loc9 = loc("residual")
#loc10 = loc("gain")
#loc11 = loc("bias")
#loc12 = loc("norm")
