"""Functions in upstream's dialects. Each builder adds one family of cases."""

import numpy as np

from harness.upstream import dense
from mlir_function import listed

EDGES = np.array([0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 3, np.inf, -np.inf, np.nan], "f")


def named(f, op, inputs, result, *, before="", after="-> $"):
    """The result starts from random values, which a reduction must keep."""
    operands, start = [f.input(shape) for shape in inputs.split()], f.input(result)
    f.case(f"linalg.{op} {before} ins({listed(operands)}) outs({start} : $) {after}", result)


def generic(f, loops, operands, result, body, *, start=None):
    """`operands` and `result` come with their indices. The body sees `%a`, `%b`, ... and `%old`."""
    shape, written = result
    start = start or f.input(shape)
    maps = [f"affine_map<({', '.join(loops)}) -> ({at})>" for _, at in [*operands, result]]
    kinds = ['"parallel"' if loop in written else '"reduction"' for loop in loops]
    values = [value for value, _ in operands]
    names = [*zip("abcd", values, strict=False), ("old", start)]
    return f.case(
        f"linalg.generic {{indexing_maps = [{', '.join(maps)}],"
        f" iterator_types = [{', '.join(kinds)}]}}"
        f" {f'ins({listed(values)})' if values else ''} outs({start} : $) {{\n"
        f"^bb0({', '.join(f'%{name}: {value.element}' for name, value in names)}):\n"
        f"{body}\nlinalg.yield %new : {start.element}\n}} -> $",
        shape,
    )


def window(strides, dilations):
    kind = f"tensor<{len(strides)}xi64>"
    return f"{{strides = dense<{strides}> : {kind}, dilations = dense<{dilations}> : {kind}}}"


def products(f):
    for op, inputs, result in [
        ("matmul", "5x7 7x3", "5x3"),
        ("matmul", "5x1 1x3", "5x3"),
        ("matmul", "1x7 7x1", "1x1"),
        ("matmul", "5x7xf16 7x3xf16", "5x3"),
        ("matmul", "3x5xi32 5x2xi32", "3x2xi32"),
        ("batch_matmul", "2x5x7 2x7x3", "2x5x3"),
        ("batch_reduce_matmul", "2x5x7 2x7x3", "5x3"),
        ("matvec", "5x7 7", "5"),
        ("vecmat", "7 7x3", "3"),
        ("batch_matvec", "2x5x7 2x7", "2x5"),
        ("dot", "7 7", "f32"),
        ("mmt4d", "2x3x4x2 2x3x3x2", "2x2x4x3"),
    ]:
        named(f, op, inputs, result)
    maps = ", ".join(f"affine_map<(m, n, k) -> ({at})>" for at in ["k, m", "n, k", "m, n"])
    for op in ["matmul", "contract"]:
        named(f, op, "7x5 3x7", "5x3", before=f"indexing_maps = [{maps}]")


def convolutions(f):
    plain, wide = window([1, 1], [1, 1]), window([2, 1], [1, 2])
    for op, inputs, result, attributes in [
        ("conv_1d", "9 3", "7", ""),
        ("conv_1d_nwc_wcf", "2x9x3 3x3x4", "2x4x4", window([2], [1])),
        ("conv_2d_nhwc_hwcf", "1x7x8x3 3x3x3x4", "1x3x4x4", wide),
        ("conv_2d_nchw_fchw", "1x3x6x6 4x3x1x1", "1x4x3x6", wide),
        ("conv_2d_nchw_fchw", "1x3x7x6 4x3x2x2", "1x4x3x3", window([2, 2], [1, 1])),
        ("conv_2d_ngchw_gfchw", "1x2x2x5x5 2x3x2x3x3", "1x2x3x3x3", plain),
        ("conv_3d_ndhwc_dhwcf", "1x3x4x4x2 2x2x2x2x3", "1x2x3x3x3", window([1] * 3, [1] * 3)),
        ("depthwise_conv_2d_nhwc_hwc", "1x5x5x4 3x3x4", "1x3x3x4", plain),
        ("pooling_nhwc_max", "1x7x8x4 3x3", "1x3x4x4", wide),
        ("pooling_nhwc_min", "1x4x4x4 2x2", "1x2x2x4", window([2, 2], [1, 1])),
        ("pooling_nchw_sum", "1x2x8x8 7x7", "1x2x2x2", plain),
    ]:
        named(f, op, inputs, result, before=attributes)


def other_named_ops(f):
    for op in ["add", "sub", "mul", "div", "max", "min"]:
        named(f, op, "3x5 3x5", "3x5")
    for op in ["exp", "abs", "ceil", "negf", "reciprocal", "square", "tanh", "erf", "copy"]:
        named(f, op, "3x5", "3x5")
    named(f, "select", "3x5xi1 3x5 3x5", "3x5")
    named(f, "elementwise", "3x5 3x5", "3x5", before="kind = #linalg.elementwise_kind<sub>")
    named(f, "map", "3x5 3x5", "3x5", before="{ arith.subf }", after="")
    named(f, "transpose", "2x1x3x4", "3x2x4x1", after="permutation = [2, 0, 3, 1]")
    named(f, "broadcast", "3", "2x3x130", after="dimensions = [0, 2]")
    for combiners, element in [
        ("addf mulf maximumf minimumf maxnumf minnumf", "f32"),
        ("addi muli maxsi minsi maxui minui", "i32"),
        ("andi ori xori", "i1"),
    ]:
        for combiner in combiners.split():
            shapes, body = (f"3x2x5x{element}", f"2x{element}"), f"{{ arith.{combiner} }}"
            named(f, "reduce", *shapes, before=body, after="dimensions = [0, 2]")


def float_functions(f):
    x, y = f.given(np.tile(EDGES, (12, 1))), f.given(np.tile(EDGES, (12, 1)).T.copy())
    for predicate in [
        "oeq",
        "ogt",
        "oge",
        "olt",
        "ole",
        "one",
        "ord",
        "ueq",
        "ugt",
        "uge",
        "ult",
        "ule",
        "une",
        "uno",
        "true",
        "false",
    ]:
        f.case(f"arith.cmpf {predicate}, {x}, {y} : {x.type}", "12x12xi1")
    for op in ["maximumf", "minimumf", "maxnumf", "minnumf"]:
        f.case(f"arith.{op} {x}, {y} : $", "12x12")
    for op in ["floor", "ceil", "trunc", "round", "roundeven", "absf"]:
        f.case(f"math.{op} {x} : $", "12x12")
    for op in ["isnan", "isfinite"]:
        f.case(f"math.{op} {x} : {x.type}", "12x12xi1")
    x, n = f.given(np.linspace(0.25, 3, 12, dtype="f")), f.given(np.arange(-5, 7, dtype="i"))
    for op in [
        "sqrt",
        "rsqrt",
        "erfc",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sinh",
        "cosh",
    ]:
        f.case(f"math.{op} {x} : $", "12")
    f.case(f"math.powf {x}, {x} : $", "12")
    f.case(f"math.fpowi {x}, {n} : $, {n.type}", "12")
    f.case(f"math.fma {x}, {x}, {x} : $", "12")


def integer_functions(f):
    x = f.given(np.array([7, -7, 7, -7, 6, 0, 2**31 - 1, -3], "i"))
    y = f.given(np.array([2, 2, -2, -2, -3, 5, 2, -3], "i"))
    for op in [
        "addi",
        "subi",
        "muli",
        "divsi",
        "remsi",
        "floordivsi",
        "ceildivsi",
        "maxsi",
        "minsi",
        "maxui",
        "minui",
    ]:
        f.case(f"arith.{op} {x}, {y} : $", "8xi32")
    p, q = f.input("8xi1"), f.input("8xi1")
    for predicate in ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]:
        f.case(f"arith.cmpi {predicate}, {x}, {y} : {x.type}", "8xi1")
        f.case(f"arith.cmpi {predicate}, {p}, {q} : $", "8xi1")
    real = f.given(np.array([0, 0.9, 1.5, 2.5, 100.7, 3e4, 7, 8], "f"))
    for op, operand, element in [
        *((op, it, "f32") for op in ["sitofp", "uitofp"] for it in [x, p]),
        *((op, it, "i64") for op in ["extsi", "extui"] for it in [x, p]),
        ("trunci", x, "i1"),
        ("fptosi", real, "i32"),
        ("fptoui", real, "i32"),
        ("truncf", real, "f16"),
    ]:
        f.case(f"arith.{op} {operand} : {operand.type} to $", f"8x{element}")


def tensor_ops(f):
    x, small = f.input("4x6"), f.input("2x3")
    f.lines += ["%one = arith.constant 1 : index", "%half = arith.constant 0.5 : f32"]
    f.lines += [f"%corner = tensor.extract {x}[%one, %one] : {x.type}"]
    f.case(f"tensor.extract_slice {x}[%one, 0] [2, 3] [2, 2] : {x.type} to $", "2x3")
    f.case(f"tensor.extract_slice {x}[2, 1] [1, 4] [1, 1] : {x.type} to $", "4")
    f.case(f"tensor.insert_slice {small} into {x}[1, 2] [2, 3] [1, 1] : {small.type} into $", "4x6")
    f.case(f"tensor.insert %half into {x}[%one, %one] : $", "4x6")
    f.case(f"tensor.concat dim(1) {x}, {x} : ({x.type}, {x.type}) -> $", "4x12")
    f.case(f"tensor.collapse_shape {x} [[0, 1]] : {x.type} into $", "24")
    f.case(
        f"tensor.expand_shape {x} [[0], [1, 2]] output_shape [4, 2, 3] : {x.type} into $", "4x2x3"
    )
    f.case("tensor.splat %corner : $", "2x3")
    f.case("tensor.from_elements %half, %corner : $", "2x1")
    for filler in ["%half", "%corner"]:
        body = f"{{ ^bb0(%i: index, %j: index): tensor.yield {filler} : f32 }}"
        f.case(f"tensor.pad {x} low[%one, 0] high[2, 3] {body} : {x.type} to $", "7x9")
    body = f"%e = tensor.extract {x}[%j, %i] : {x.type} tensor.yield %e : f32"
    f.case(f"tensor.generate {{ ^bb0(%i: index, %j: index): {body} }} : $", "6x4")
    for array in [f.rng.standard_normal((20, 30)).astype("f"), f.rng.random((3, 7)) < 0.5]:
        other = f.given(array[::-1].copy())
        known = f.op(f"arith.constant {dense(array)}", other.type[len("tensor<") : -1])
        op = "xori" if array.dtype == bool else "addf"
        f.case(f"arith.{op} {known}, {other} : $", other.type[len("tensor<") : -1])


def look_ups(f):
    table, rows = f.input("5x6"), f.given(np.array([[4, 0, 2], [1, 1, 3]], "i"))
    row = "%row = arith.index_cast %a : i32 to index"
    for result, column in [(("2x3x6", "i, j, k"), "%k"), (("2x3x6", "i, j, k"), "%j")]:
        loops = "%j = linalg.index 1 : index %k = linalg.index 2 : index"
        body = f"{row} {loops} %new = tensor.extract {table}[%row, {column}] : {table.type}"
        generic(f, "ijk", [(rows, "i, j")], result, body)
    copy = "%new = arith.addf %a, %old : f32"
    generic(f, "i", [(f.input("5x5"), "i, i")], ("5", "i"), copy)
    generic(f, "ij", [(table, "i floordiv 2, (j * 5) mod 6")], ("10x2", "i, j"), copy)
    generic(f, "ij", [(table, "4 - i, 2 * j + 1")], ("5x3", "i, j"), copy)
    index = """%i = linalg.index 0 : index
        %at = affine.apply affine_map<(i) -> ((i - 70) ceildiv 3)>(%i)
        %whole = arith.index_cast %at : index to i32
        %new = arith.addi %whole, %old : i32"""
    generic(f, "i", [], ("200xi32", "i"), index)


def searches(f):
    """Argmax and argmin as tosa and torch-mlir write them, with ties and NaNs."""
    rows = np.array(
        [[1, 7, 3, 7, -2], [1, np.nan, 9, np.nan, 0], [0, 0, 0, 0, 0], [-4, -3, -9, -9, -1]], "f"
    )
    numbers = np.nan_to_num(rows)
    tosa = """%beats = arith.cmpf u{0}, %a, %best : f32 %number = arith.cmpf ord, %best, %best : f32
        %wins = arith.andi %beats, %number : i1 %new = arith.select %wins, %a, %best : f32"""
    plain = "%wins = arith.cmpf o{0}, %a, %best : f32 %new = arith.select %wins, %a, %best : f32"
    torch = "%wins = arith.cmpf o{0}, %a, %best : f32 %new = arith.{1} %a, %best : f32"
    maps = ", ".join(f"affine_map<(i, j) -> ({at})>" for at in ["i, j", "i", "i"])
    for body, values in [(tosa, rows), (plain, rows), (torch, numbers)]:
        for names in [("gt", "maximumf"), ("lt", "minimumf")]:
            x, starts, name = f.given(values), [f.input("4"), f.input("4xi32")], len(f.lines)
            f.lines.append(f"""%s{name}:2 = linalg.generic {{indexing_maps = [{maps}],
                iterator_types = ["parallel", "reduction"]}}
                ins({listed([x])}) outs({listed(starts)}) {{
                ^bb0(%a: f32, %best: f32, %at: i32): {body.format(*names)}
                %j = linalg.index 1 : index %here = arith.index_cast %j : index to i32
                %where = arith.select %wins, %here, %at : i32 linalg.yield %new, %where : f32, i32
                }} -> (tensor<4xf32>, tensor<4xi32>)""")
            f.case(f"tensor.cast %s{name}#0 : $ to $", "4")
            f.case(f"tensor.cast %s{name}#1 : $ to $", "4xi32")


def random_generics(f):
    """Any loops in any order, with operands that broadcast, step and slide."""
    rng = f.rng
    for _ in range(40):
        extents = {loop: int(rng.choice([1, 2, 3, 5])) for loop in "ijkl"[: rng.integers(1, 5)]}
        loops = list(extents)

        def some(least, loops=loops):
            return list(rng.permutation(loops)[: rng.integers(least, len(loops) + 1)])

        def operand(axes, extents=extents):
            shape = "".join(
                f"{sum(n * (extents[it] - 1) for it, n in terms) + start + 1}x"
                for start, terms in axes
            )
            at = (
                " + ".join([*(f"{it} * {n}" for it, n in terms), str(start)])
                for start, terms in axes
            )
            return f"{shape}f32", ", ".join(at)

        written, first = some(0), some(0)
        # Each loop needs an axis to take its extent from.
        first += [loop for loop in loops if loop not in written + first]
        second = [
            (int(rng.integers(2)), [(it, int(rng.integers(1, 3))) for it in some(0)[:2]])
            for _ in range(rng.integers(3))
        ]
        plain = [[(0, [(loop, 1)]) for loop in axes] for axes in (first, some(0), written)]
        a, b, result = map(
            operand, [plain[0], second if rng.random() < 0.5 else plain[1], plain[2]]
        )
        term, combiner = (
            rng.choice(["mulf", "mulf", "subf"]),
            rng.choice(["addf", "addf", "maximumf"]),
        )
        body = f"%term = arith.{term} %a, %b : f32 %new = arith.{combiner} %old, %term : f32"
        generic(f, loops, [(f.input(shape), at) for shape, at in (a, b)], result, body)


FAMILIES = [
    products,
    convolutions,
    other_named_ops,
    float_functions,
    integer_functions,
    tensor_ops,
    look_ups,
    searches,
    random_generics,
]
