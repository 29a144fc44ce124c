"""Steps for the operators that sample an image, whose modes changed names and defaults."""

import numpy as np

from workbench.ir import Value
from workbench.passes.opsets.edit import DOWN, UP, Edit, rule
from workbench.passes.opsets.lowering import drop_additions

_COORDINATES = "coordinate_transformation_mode"
_GRID_MODES = {"linear": "bilinear", "cubic": "bicubic"}


@rule(UP, 7, "Upsample")
def _scale_every_axis(edit: Edit) -> None:
    attributes = edit.node.attributes
    attributes["scales"] = [1.0, 1.0, attributes.pop("height_scale"), attributes.pop("width_scale")]
    attributes["mode"] = edit.settings["mode"].replace("bilinear", "linear")


@rule(DOWN, 9, "Upsample")
def _scales_to_attribute(edit: Edit) -> None:
    edit.node.attributes["scales"] = edit.numbers(1, "scales")
    edit.node.inputs = edit.node.inputs[:1]


@rule(UP, 10, "Upsample")
def _rename_upsample(edit: Edit) -> None:
    edit.node.op_type = "Resize"
    edit.node.attributes["mode"] = edit.settings["mode"].replace("bilinear", "linear")


@rule(UP, 11, "Resize")
def _keep_asymmetric(edit: Edit) -> None:
    """At opset 10, `nearest` rounded down where an axis grows, and up where it shrinks."""
    source, scales, known = edit.input(0), edit.input(1), edit.data(1)
    settings = {_COORDINATES: "asymmetric", "mode": edit.settings["mode"]}
    rounding = "floor"
    if settings["mode"] == "nearest" and (known is None or (known < 1).any()):
        rounding = "ceil"
        if known is None or (known > 1).any():
            one = edit.constant(1, np.float32)
            shrinking = edit.add("Min", scales, one)
            inputs = source, _empty(edit), shrinking
            source = edit.add("Resize", *inputs, **settings, nearest_mode="ceil")
            scales, rounding = edit.add("Max", scales, one), "floor"
    edit.node.inputs = [source, _empty(edit), scales]
    edit.node.attributes.update(settings, nearest_mode=rounding)


@rule(UP, 11, "Upsample")
def _upsample_to_resize(edit: Edit) -> None:
    """No axis shrinks."""
    _rename_upsample(edit)
    edit.node.inputs = [edit.input(0), _empty(edit), edit.input(1)]
    edit.node.attributes.update({_COORDINATES: "asymmetric", "nearest_mode": "floor"})


@rule(DOWN, 11, "Resize")
def _keep_only_scales(edit: Edit) -> None:
    mode, scales = edit.settings["mode"], edit.data(2)
    if edit.settings[_COORDINATES] != "asymmetric" or mode == "cubic" or _is_given(edit, 3):
        edit.refuse("before opset 11 it took only scales, in asymmetric coordinates")
    if mode == "nearest":
        implied = (
            None if scales is None else {"ceil" if s < 1 else "floor" for s in scales if s != 1}
        )
        if implied is None or implied - {edit.settings["nearest_mode"]}:
            edit.refuse("its nearest_mode came with opset 11")
    edit.node.inputs = [edit.input(0), edit.input(2)]
    edit.node.attributes.clear()
    edit.node.attributes["mode"] = mode


@rule(DOWN, 10, "Resize")
def _resize_to_upsample(edit: Edit) -> None:
    if min(edit.numbers(1, "scales")) < 1:
        edit.refuse("shrinking came with opset 10")
    edit.node.op_type = "Upsample"


@rule(UP, 13, "Resize")
def _replace_tensorflow_mode(edit: Edit) -> None:
    """It lies half a pixel beyond `half_pixel`, which the rounding can make up for."""
    if edit.settings[_COORDINATES] == "tf_half_pixel_for_nn":
        if (edit.settings["mode"], edit.settings["nearest_mode"]) != ("nearest", "floor"):
            edit.refuse("'tf_half_pixel_for_nn' went with opset 13")
        edit.node.attributes.update(
            {_COORDINATES: "half_pixel", "nearest_mode": "round_prefer_ceil"}
        )


@rule(DOWN, 13, "Resize")
def _fill_inputs(edit: Edit) -> None:
    """Before opset 13, an unused roi or scales was an empty tensor."""
    roi, scales = (edit.input(slot) or _empty(edit) for slot in (1, 2))
    edit.node.inputs = [edit.input(0), roi, scales, *edit.node.inputs[3:]]


@rule(DOWN, 18, "Resize")
def _resize_every_axis(edit: Edit) -> None:
    axes = edit.node.attributes.pop("axes", None)
    drop_additions(edit)
    if not axes:
        return
    rank = edit.rank()
    order = [axis % rank for axis in axes]
    # Where each axis finds its number, in a list of those for all the axes and then the given ones.
    places = [rank + order.index(axis) if axis in order else axis for axis in range(rank)]

    def complete(slot: int, defaults: Value, picks: list[int]) -> None:
        joined = edit.add("Concat", defaults, edit.input(slot), axis=0)
        edit.node.set_input(slot, edit.add("Gather", joined, edit.constant(picks, np.int64)))

    if edit.settings[_COORDINATES] == "tf_crop_and_resize":
        starts = [place + rank if place >= rank else place for place in places]
        ends = [start + (len(order) if start >= rank else rank) for start in starts]
        complete(1, edit.constant([0] * rank + [1] * rank, edit.dtype(1)), starts + ends)
    if _is_given(edit, 3):
        complete(3, edit.add("Shape", edit.input(0)), places)
    else:
        complete(2, edit.constant([1] * rank, np.float32), places)


@rule(DOWN, 19, "Resize")
def _replace_symmetric_mode(edit: Edit) -> None:
    """It is `half_pixel` unless a size is rounded."""
    if edit.settings[_COORDINATES] != "half_pixel_symmetric":
        return
    if _is_given(edit, 3):
        is_exact = edit.settings["keep_aspect_ratio_policy"] == "stretch"
    else:
        scales = edit.numbers(2, "scales")
        pairs = zip(edit.settings.get("axes") or range(len(scales)), scales, strict=False)
        is_exact = all(((edit.size(axis) or 1) * scale).is_integer() for axis, scale in pairs)
    if not is_exact:
        edit.refuse("'half_pixel_symmetric' came with opset 19")
    edit.node.attributes[_COORDINATES] = "half_pixel"


@rule(UP, 16, "RoiAlign")
def _keep_unshifted(edit: Edit) -> None:
    edit.node.attributes[_COORDINATES] = "output_half_pixel"


@rule(DOWN, 16, "RoiAlign")
def _require_unshifted(edit: Edit) -> None:
    if edit.settings[_COORDINATES] != "output_half_pixel":
        edit.refuse("'half_pixel' coordinates came with opset 16")
    del edit.node.attributes[_COORDINATES]


@rule(DOWN, 20, "GridSample")
def _use_planar_modes(edit: Edit) -> None:
    if len(edit.fact(0).shape or edit.fact(1).shape or ()) != 4:
        edit.refuse("before opset 20 it took only images of rank 4")
    edit.node.attributes["mode"] = _GRID_MODES.get(edit.settings["mode"], edit.settings["mode"])


def _is_given(edit: Edit, slot: int) -> bool:
    return edit.input(slot) is not None and edit.fact(slot).shape != (0,)


def _empty(edit: Edit) -> Value:
    return edit.constant([], np.float32)
