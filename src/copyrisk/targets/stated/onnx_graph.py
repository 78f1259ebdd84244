"""What an ONNX file says about its input and outputs."""

import onnx
from onnx import numpy_helper

from copyrisk.targets.conventions import BYTES, PLAIN, SIGNED
from copyrisk.targets.feed import ChannelOrder, Feed
from copyrisk.targets.stated.quantisation import from_quantisation

RANGES = {
    "nominalrange_0_255": BYTES,
    "nominalrange_16_235": Feed((16, 235)),
    "normalized_0_1": PLAIN,
    "normalized_1_1": SIGNED,
}
ORDERS: dict[str, ChannelOrder] = {"rgb8": "rgb", "rgba8": "rgb", "bgr8": "bgr", "bgra8": "bgr"}


def from_metadata(model: onnx.ModelProto) -> Feed:
    entries = {entry.key.lower(): entry.value.lower() for entry in model.metadata_props}
    order = Feed(channel_order=ORDERS.get(entries.get("image.bitmappixelformat", "")))
    return order.over(RANGES.get(entries.get("image.nominalpixelrange", ""), Feed()))


def from_quantiser(graph: onnx.GraphProto, entry: str, channels: int | None) -> Feed:
    """For a float input that is quantised at once."""
    constants = {tensor.name: tensor for tensor in graph.initializer if not tensor.external_data}
    for node in graph.node:
        parameters = [constants[name] for name in node.input[1:] if name in constants]
        if node.op_type == "QuantizeLinear" and node.input[0] == entry and len(parameters) == 2:
            scale, zero = map(numpy_helper.to_array, parameters)
            if scale.size == 1 and zero.dtype.kind in "iu":
                return from_quantisation(scale.item(), zero.item(), zero.dtype, channels)
    return Feed()


def intermediate_outputs(graph: onnx.GraphProto, entry: str) -> set[str]:
    """The outputs that a later stage combines with the input to make another, such as a map of the illumination."""
    names = {output.name for output in graph.output}

    def computed_from(start: str, avoiding: str = "") -> set[str]:
        reached = {start}
        for node in graph.node:  # Nodes are stored in the order in which they run.
            if node.op_type not in ("Shape", "Size") and reached.intersection(node.input):
                reached.update(name for name in node.output if name != avoiding)
        return names & reached

    return {name for name in names if computed_from(name) & computed_from(entry, avoiding=name)}
