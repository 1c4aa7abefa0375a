// The tile dialect. Its rules are the `check_*` functions of the ipu-tile crate.

include "IpuDialect.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Ipu_Dialect<"tile"> {
  let summary = "A bulk-synchronous program over all the tiles of a chip";
  let description = [{
    A buffer is a `memref` with a `#nn.layout`. One op describes all tiles: what
    each of them does follows from the layouts of the op's buffers.
  }];
  let useDefaultAttributePrinterParser = 1;
}

// Attributes

def Tile_KernelAttr : Ipu_TextAttr<Tile_Dialect, "Kernel", "kernel"> {
  let summary = "what a vertex computes";
  let description = [{
    All that decides a vertex's code. Extents and strides are its arguments.

    | Kernel | Computes | Geometry |
    | --- | --- | --- |
    | `amp f16`, `amp f16 wide` | a matrix product on panels; `wide` has f32 sums | `contract ab,bc->ac`, or `accumulate ab,bc->ac` to add to the output |
    | `map EXPR` | an expression of each element | `aligned` |
    | `pack EXPR` | the same, into panels of 32 from rows or from panels of 16 | `aligned` |
    | `sum_map EXPR`, `sum_pack EXPR` | the same two, where input 0 holds partial results and `$0` is their sum | `aligned` |
    | `paced_map EXPR`, `paced_pack EXPR` | a plain cast from f16 to f8, between separate memory elements | `aligned` |
    | `NAME f16 by worker of EXPR where PROGRAM` | a [row program](../dialects.md#row-programs), whose first parameter is `EXPR`. With `by tile`, all workers share each row. `by part` is that for an output whose rows are cut: each tile has whole rows of the inputs, and stores its own part. | `aligned` |
    | `NAME f32 from f32 f32 in llvm SOURCE`, or `in asm` | [a function of one row](../dialects.md#written-kernels), with the types of its output and inputs | `aligned` |
    | `sum f16` | the sum of partial results | `aligned` |
    | `wide_sum f16`, `wide_sum f16 of 6` | the same bits, eight elements to a load, from terms in interleaved memory; the second is for just so many terms | `aligned` |
    | `lookup f16 by i64` | the table rows that the tile has, and zeros for others | `gather d0` |
    | `one_hot f16 by i64` | a fill with the second input, and then the third at each index that falls on the tile | `one_hot d1` |
    | `one_hot f16 by i64 in columns` | the same, a group of indices at a time; the output's vector axis is theirs | `one_hot d1` |
    | `copy f16` | the part of a move that stays on its tile | `local VIEW` |
    | `shuffle f16` | a change of vector axis, within each tile | `local same` |
    | `zero f16` | zeros | `aligned`; `padding` for that alone; `gaps WINDOW of EXTENT, …` for what windows leave alone |

    An expression is built from inputs (`$0:f16`, or `splat $1:f16` for one element in every lane),
    constants (`0.5:f16`), casts (`f32(...)`) and the elementwise `nn` functions:
    `gelu(add($0:f16, splat $1:f16))`. An expression may name the scale of an f8 operand, as in
    `pack f8E4M3FNUZ[-4](gelu($0:f16))`. If it names none, the scale is an argument and the vertex serves
    every scale, as `amp`, `copy`, `shuffle` and `zero` always do.

    ```mlir
    #tile.kernel<map gelu(add($0:f16, splat $1:f16))>
    ```
  }];
}

def Tile_GeometryAttr : Ipu_TextAttr<Tile_Dialect, "Geometry", "geometry"> {
  let summary = "how the inputs of a compute step line up with its output";
  let description = [{
    Each [kernel](#kernelattr) has its own. The default, `aligned`, is NumPy's broadcasting.

    ```mlir
    #tile.geometry<contract ab,bc->ac>
    ```
  }];
}

def Tile_ViewAttr : Ipu_TextAttr<Tile_Dialect, "View", "view"> {
  let summary = "which source element each element of a move's destination is";
  let description = [{
    | View | Source element |
    | --- | --- |
    | `same` (the default) | the one with the same index |
    | `reshape` | the one at the same row-major position |
    | `slice [3:-1, 0:1]` | `START:STEP` for each axis |
    | `insert d0 at 2` | the whole source lands at that offset, and the rest is left alone |
    | `windows [d2 stride 2 dilation 1 before 3]` | as in `nn.windows`, but an element with no source is left alone |

    ```mlir
    #tile.view<slice [2:1, 0:1]>
    ```
  }];
}

def Tile_PerTileAttr : Ipu_TextAttr<Tile_Dialect, "PerTile", "per_tile"> {
  let summary = "a number for each tile";
  let description = [{
    Each `TILE: NUMBER` holds from that tile up to the next one listed.

    ```mlir
    #tile.per_tile<0: 0x80000, 128: 0x80400>
    ```
  }];
}

class Tile_Op<string mnemonic, list<Trait> traits = []> : Ipu_Op<Tile_Dialect, mnemonic, traits>;

// Code and memory

def Tile_VertexOp : Tile_Op<"vertex", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "The code of one kernel";
  let description = [{
    `code_bytes` is known once the code has been generated. Placement sets aside at least that.

    ```mlir
    tile.vertex @amp_f16 #tile.kernel<amp f16> code_bytes 412
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Tile_KernelAttr:$kernel,
                       OptionalAttr<I64Attr>:$code_bytes);
  let assemblyFormat = "$sym_name qualified($kernel) (`code_bytes` $code_bytes^)? attr-dict";
}

def Tile_BufferOp : Tile_Op<"buffer"> {
  let summary = "Memory for one shard on each tile of a layout";
  let description = [{
    The memory planner gives the address of each shard. With `{tile.state = @NAME}` it is that
    `nn.state`: a `tile.preload` gives its first value, and steps may write it.

    ```mlir
    %0 = tile.buffer : memref<4x8xf32, #rows> at #tile.per_tile<0: 0x80000, 2: 0x80400>
    ```
  }];
  let arguments = (ins OptionalAttr<Tile_PerTileAttr>:$addresses);
  let results = (outs Res<AnyMemRef, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` type($result) (`at` qualified($addresses)^)?";
}

def Tile_ViewOp : Tile_Op<"view", [Pure]> {
  let summary = "The bytes of another buffer, under another type";
  let description = [{
    Nothing moves: both types cover the same bytes on the same tiles.

    ```mlir
    %0 = tile.view %a : memref<4x8xf32, #rows>
        -> memref<8x4xf32, #nn.layout<grid [d1:4], grain [4, 1], order [d1, d0]>>
    ```
  }];
  let arguments = (ins AnyMemRef:$base);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = "$base attr-dict `:` type($base) `->` type($result)";
}

def Tile_ReserveOp : Tile_Op<"reserve"> {
  let summary = "Memory that each tile sets aside for the whole program";
  let description = [{
    The purpose is `stacks`, `code`, `tables` or `exchange_programs`.

    ```mlir
    tile.reserve stacks bytes #tile.per_tile<0: 0x600> at #tile.per_tile<0: 0x58000>
    ```
  }];
  let arguments = (ins StrAttr:$purpose, Tile_PerTileAttr:$bytes, Tile_PerTileAttr:$addresses);
  let assemblyFormat = [{
    custom<Keyword>($purpose) `bytes` qualified($bytes) `at` qualified($addresses) attr-dict
  }];
}

// Host transfers

class Tile_FillOp<string mnemonic> : Tile_Op<mnemonic> {
  let arguments = (ins AnyRankedTensor:$tensor, Arg<AnyMemRef, "", [MemWrite]>:$buffer);
  let assemblyFormat = "$tensor `to` $buffer attr-dict `:` type($tensor) `to` type($buffer)";
}

def Tile_PreloadOp : Tile_FillOp<"preload"> {
  let summary = "Fills a buffer when the package is loaded";
  let description = [{
    The tensor depends on weights and constants alone. It stays for every run.

    ```mlir
    tile.preload %known to %a : tensor<4x8xf32> to memref<4x8xf32, #rows>
    ```
  }];
}

def Tile_FromHostOp : Tile_FillOp<"from_host"> {
  let summary = "Fills a buffer from the host, in every run";
  let description = [{
    The tensor is an input, or what the host derives from inputs with nn ops.

    ```mlir
    tile.from_host %x to %a : tensor<4x8xf32> to memref<4x8xf32, #rows>
    ```
  }];
}

def Tile_ToHostOp : Tile_Op<"to_host"> {
  let summary = "Reads an output";
  let description = [{
    The function returns the results of these ops, in their order, and nothing else
    may use them.

    ```mlir
    %0 = tile.to_host %a : memref<4x8xf32, #rows> -> tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$buffer);
  // The host has room for each output, so two reads of one buffer stay two.
  let results = (outs Res<AnyRankedTensor, "", [MemAlloc]>:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer) `->` type($result)";
}

// Steps

def Tile_ComputeOp
    : Tile_Op<"compute", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a vertex on each tile that holds a shard of the output";
  let description = [{
    Each tile reads its own shards alone. With no geometry, the operands are
    `aligned`: axis by axis from the last, as NumPy broadcasts. In a
    `tile.repeat`, `scales` lists the vertex's f8 scale arguments, trip after trip.

    ```mlir
    tile.compute @relu ins(%a : memref<4x8xf32, #rows>) outs(%a : memref<4x8xf32, #rows>)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$vertex,
                       Arg<Variadic<AnyMemRef>, "", [MemRead]>:$inputs,
                       Arg<AnyMemRef, "", [MemWrite]>:$output,
                       OptionalAttr<Tile_GeometryAttr>:$geometry,
                       OptionalAttr<DenseI64ArrayAttr>:$scales);
  let assemblyFormat = [{
    $vertex (`ins` `(` $inputs^ `:` type($inputs) `)`)? `outs` `(` $output `:` type($output) `)`
    (`over` qualified($geometry)^)? (`scales` $scales^)? attr-dict
  }];
  let extraClassDefinition = [{
    ::mlir::LogicalResult $cppClass::verifySymbolUses(::mlir::SymbolTableCollection &tables) {
      return ::ipu::verifySymbolUse(*this, getVertexAttr(), tables);
    }
  }];
}

def Tile_ExchangeOp : Tile_Op<"exchange", [SameVariadicOperandSize]> {
  let summary = "A barrier, and then any number of moves in one phase";
  let description = [{
    Each move carries the elements that must cross tiles on their way from one
    buffer to another. A move with no view has the view `same`.

    ```mlir
    tile.exchange [
      %a to %b : memref<4x8xf32, #rows> to memref<4x8xf32, #columns>,
      %a to %c : memref<4x8xf32, #rows> to memref<2x16xf32, #columns> via #tile.view<reshape>
    ]
    ```
  }];
  let arguments = (ins Arg<Variadic<AnyMemRef>, "", [MemRead]>:$sources,
                       Arg<Variadic<AnyMemRef>, "", [MemWrite]>:$destinations,
                       TypedArrayAttrBase<Tile_ViewAttr, "a view for each move">:$views);
  // An assembly format cannot interleave lists.
  let hasCustomAssemblyFormat = 1;
  let extraClassDefinition = [{
    static ViewAttr sameView(::mlir::MLIRContext *context) {
      return ViewAttr::get(context, ::mlir::StringAttr::get(context, "same"));
    }

    ::mlir::ParseResult $cppClass::parse(::mlir::OpAsmParser &parser,
                                         ::mlir::OperationState &state) {
      ::llvm::SmallVector<::mlir::Value> destinations;
      ::llvm::SmallVector<::mlir::Attribute> views;
      auto parseMove = [&]() -> ::mlir::ParseResult {
        ::mlir::OpAsmParser::UnresolvedOperand from, to;
        ::mlir::Type fromType, toType;
        views.push_back(sameView(parser.getContext()));
        return ::mlir::failure(
            parser.parseOperand(from) || parser.parseKeyword("to") || parser.parseOperand(to) ||
            parser.parseColonType(fromType) || parser.parseKeywordType("to", toType) ||
            (!parser.parseOptionalKeyword("via") && parser.parseAttribute(views.back())) ||
            parser.resolveOperand(from, fromType, state.operands) ||
            parser.resolveOperand(to, toType, destinations));
      };
      if (parser.parseCommaSeparatedList(::mlir::AsmParser::Delimiter::Square, parseMove))
        return ::mlir::failure();
      state.addOperands(destinations);
      state.addAttribute("views", parser.getBuilder().getArrayAttr(views));
      return parser.parseOptionalAttrDict(state.attributes);
    }

    void $cppClass::print(::mlir::OpAsmPrinter &printer) {
      printer << " [";
      printer.increaseIndent();
      for (unsigned move = 0; move < getViews().size(); ++move) {
        ::mlir::Value from = getSources()[move], to = getDestinations()[move];
        printer << (move ? "," : "");
        printer.printNewline();
        printer << from << " to " << to << " : " << from.getType() << " to " << to.getType();
        if (getViews()[move] != sameView(getContext()))
          printer << " via " << getViews()[move];
      }
      printer.decreaseIndent();
      printer.printNewline();
      printer << "]";
      printer.printOptionalAttrDict((*this)->getAttrs(), {"views"});
    }
  }];
}

// Loops

def Tile_RepeatOp : Ipu_RepeatOp<Tile_Dialect, AnyMemRef, [RecursiveMemoryEffects]> {
  let summary = "Runs the same steps several times, from one copy of their code";
  let description = [{
    An `each` is another preloaded buffer in every trip. A `carry` lies at one address
    with the buffer that is yielded for it, so the body must be done with the one before
    it writes the other, unless that is a view of it. No other buffer that the body
    declares keeps its contents from trip to trip. The results are the yielded buffers.

    The body holds `tile.buffer`, `tile.view`, `tile.compute` and `tile.exchange`. Only a `zero`
    kernel may write to an `each`. What the body reads from before the loop lives to its end.
    `tile.compute ... scales [-13, -10]` gives its vertex's scale arguments, trip after trip.

    ```mlir
    %0 = tile.repeat 3 carry %h = %a : memref<4x8xf32, #rows> -> memref<4x8xf32, #rows> {
      tile.compute @relu ins(%h : memref<4x8xf32, #rows>) outs(%h : memref<4x8xf32, #rows>)
      tile.yield %h : memref<4x8xf32, #rows>
    }
    ```
  }];
}

def Tile_YieldOp : Ipu_YieldOp<Tile_Dialect, AnyMemRef, [Pure]> {
  let summary = "Ends a trip, with the next buffer of each `carry` and then any other results";
}
