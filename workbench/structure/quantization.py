"""What quantizers leave in a graph."""

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
CONVERSIONS = QUANTIZE, DEQUANTIZE, "DynamicQuantizeLinear"


def float_name(name: str, op_type: str) -> str:
    """The name in the float model of what a node of this type gives under `name`.

    In QOperator form, the integer twin of the node that gave `t` gives `t_quantized`. A conversion
    gives that name too, but only repeats a `t` that is still there.
    """
    return name if op_type in CONVERSIONS else name.removesuffix("_quantized")


def float_label(label: str) -> str:
    """The name in the float model of the node that an integer twin has replaced."""
    return label.removesuffix("_quant")
