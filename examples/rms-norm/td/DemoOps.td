include "IpuDialect.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Demo_Dialect : Ipu_Dialect<"demo"> {
  let summary = "An op from outside the compiler";
}

def Demo_RmsNormOp : Ipu_Op<Demo_Dialect, "rms_norm", [Pure]> {
  let summary = "Divides each row by its root mean square, and scales it";
  let arguments = (ins AnyRankedTensor:$input, AnyRankedTensor:$scale, F32Attr:$epsilon);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $input `,` $scale `epsilon` $epsilon attr-dict `:` type(operands) `->` type($result)
  }];
}
