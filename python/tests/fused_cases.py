"""Cases of the ops that ONNX Runtime's optimiser and its model builder write."""

import numpy as np

from op_cases import Case, ints, normal, unary


def microsoft(op, x, **weights):
    return unary(21, f"com.microsoft.{op}", x, **weights)


def int32(*values):
    return np.array(values, np.int32)


def packed_attention(attributes, mask):
    weights = {"w": normal(8, 24) / 4, "b": normal(24)}
    return Case(
        21,
        f"y = com.microsoft.Attention<num_heads = 2{attributes}>(x, w, b, m)",
        {"x": normal(2, 3, 8), "m": mask},
        weights,
    )


def group_query(attributes, tokens, held, last):
    inputs = {"q": normal(len(last), tokens, 64), "last": int32(*last)}
    inputs |= {name: normal(len(last), tokens, 32) for name in "kv"}
    inputs |= {name: normal(len(last), 2, held, 16) for name in ("pk", "pv")}
    weights = {
        "total": np.array(max(last) + 1, np.int32),
        "cos": normal(12, 8),
        "sin": normal(12, 8),
    }
    attributes = f"num_heads = 4, kv_num_heads = 2, do_rotary = 1{attributes}"
    op = f"com.microsoft.GroupQueryAttention<{attributes}>"
    return Case(21, f"y, k2, v2 = {op}(q, k, v, pk, pv, last, total, cos, sin)", inputs, weights)


MASK = int32(1, 1, 1, 1, 1, 0).reshape(2, 3)
NORM = {"gain": normal(12), "shift": normal(12)}

CASES = {
    "gelu_of_microsoft": microsoft("Gelu", normal(3, 7)),
    "bias_gelu": microsoft("BiasGelu", normal(3, 7), b=normal(7)),
    "fast_gelu": microsoft("FastGelu", normal(3, 7), b=normal(7)),
    "quick_gelu": microsoft("QuickGelu", normal(3, 7)),
    "fused_mat_mul": microsoft(
        "FusedMatMul<alpha = 0.5, transA = 1, transB = 1, transBatchA = 1, transBatchB = 1>",
        normal(5, 2, 3),
        w=normal(4, 2, 5),
    ),
    "fused_gemm": microsoft(
        'FusedGemm<transB = 1, activation = "LeakyRelu", activation_alpha = 0.2>',
        normal(3, 5),
        w=normal(4, 5),
        b=normal(4),
    ),
    "fused_conv": microsoft(
        'FusedConv<activation = "Clip", activation_params = [-1.0, 6.0]>',
        normal(1, 3, 5, 5),
        w=normal(4, 3, 2, 2),
        b=normal(4),
        z=normal(1, 4, 4, 4),
    ),
    "simplified_norm": unary(14, "SimplifiedLayerNormalization", normal(2, 3, 12), gain=normal(12)),
    "skip_norm": Case(
        21,
        "y, , , z = com.microsoft.SkipLayerNormalization(x, s, gain, shift, b)",
        {"x": normal(2, 3, 12), "s": normal(3, 12)},
        NORM | {"b": normal(12)},
        ("y", "z"),
    ),
    "skip_simplified_norm": microsoft(
        "SkipSimplifiedLayerNormalization",
        normal(2, 3, 12),
        s=normal(2, 3, 12),
        gain=normal(12),
        b=normal(12),
    ),
    "embed_norm": Case(
        21,
        "y, n = com.microsoft.EmbedLayerNormalization"
        "(t, s, words, places, segments, gain, shift, m)",
        {"t": int32(4, 0, 8, 2, 2, 7).reshape(2, 3), "s": 1 - MASK, "m": MASK},
        NORM | {"words": normal(9, 12), "places": normal(5, 12), "segments": normal(2, 12)},
        ("y", "n"),
    ),
    "attention_with_lengths": packed_attention("", int32(3, 2)),
    "attention_with_ends_and_starts": packed_attention("", int32(3, 2, 1, 0)),
    "causal_attention_with_mask": packed_attention(", unidirectional = 1, scale = 0.3", MASK),
    "attention_with_past": Case(
        21,
        "y, z = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, b, , p)",
        {"x": normal(1, 3, 8), "p": normal(2, 1, 2, 4, 4)},
        {"w": normal(8, 24) / 4, "b": normal(24)},
        ("y", "z"),
    ),
    "cross_attention": Case(
        21,
        "y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v, b, m, a)",
        {
            "q": normal(2, 5, 8),
            "k": normal(2, 3, 8),
            "v": normal(2, 3, 6),
            "m": MASK,
            "a": normal(1, 2, 5, 3),
        },
        {"b": normal(22)},
    ),
    "group_query_in_a_longer_cache": group_query(", rotary_interleaved = 1", 1, 9, [6, 3]),
    "group_query_in_a_window": group_query(", local_window_size = 3, softcap = 2.0", 4, 5, [8]),
    "rotary_from_an_offset": microsoft(
        "RotaryEmbedding", normal(1, 3, 16), p=ints(2), cos=normal(6, 4), sin=normal(6, 4)
    ),
    "rotary_of_a_part": microsoft(
        "RotaryEmbedding<interleaved = 1, num_heads = 2, rotary_embedding_dim = 4>",
        normal(1, 2, 3, 8),
        p=ints(4, 0, 1)[None],
        cos=normal(6, 2),
        sin=normal(6, 2),
    ),
}
