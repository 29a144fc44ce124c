"""Small models with roundings written by hand, and the formula of a rounding."""

import numpy as np

import workbench as wb

X = {"x": np.linspace(0.1, 3, 32, dtype=np.float32).reshape(4, 8)}
CONTRIB = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> '
FLOAT = "[a] h = Sqrt(x) [b] k = Mul(h, h) [c] y = Neg(k)"
SCALES = "float coarse = {0.25}, float fine = {0.015625}, uint8 z = {0}"


def model_of(body, weights=SCALES, inputs="float[4,8] x", outputs="float[4,8] y"):
    return wb.parse(f"{CONTRIB} g ({inputs}) => ({outputs}) <{weights}> {{ {body} }}")


def rounded(data, scale):
    return np.clip(np.rint(data / np.float32(scale)), 0, 255) * np.float32(scale)


def pair(source, target, scale="coarse", domain=""):
    return (
        f" {target}_q = {domain}QuantizeLinear({source}, {scale}, z)"
        f" {target} = {domain}DequantizeLinear({target}_q, {scale}, z) "
    )


FORMS = {
    "QDQ": f"h = Sqrt(x) {pair('h', 'hd')} k = Mul(hd, hd) {pair('k', 'kd', 'fine')} y = Neg(kd)",
    "QOperator": """h = Sqrt(x) h_quantized = QuantizeLinear(h, coarse, z)
        k_quantized = com.microsoft.QLinearMul(
            h_quantized, coarse, z, h_quantized, coarse, z, fine, z)
        k = DequantizeLinear(k_quantized, fine, z) y = Neg(k)""",
}
