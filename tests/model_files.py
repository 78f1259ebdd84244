"""Small models in the formats that people publish."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from copyrisk.images.pixels import Ranges
from copyrisk.targets.feed import Feed
from copyrisk.targets.load import open_target

ANY_SIZE = ("n", 3, "h", "w")


def ask(model, image, **options):
    return open_target(model, Feed.of(options)).ask([image], Ranges())[0].answer


def onnx_file(path, nodes, constants=None, shape=ANY_SIZE, outputs=("y",), metadata=None):
    """Each node is its operator, inputs, output and perhaps attributes. The input is `x`."""
    graph = helper.make_graph(
        [
            helper.make_node(operator, inputs.split(), [output], **dict(*more))
            for operator, inputs, output, *more in nodes
        ],
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [
            numpy_helper.from_array(np.float32(value) if isinstance(value, int | float) else value, name)
            for name, value in (constants or {}).items()
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def inverter(path, white, **options):
    return onnx_file(path, [("Sub", "white x", "y")], {"white": white}, **options)


def tflite_file(path, size, quantisation=None):
    """Doubles its input. With a scale and a zero point, both ends are int8 and hold the same integers."""
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    def tensor(name, gain):
        made = schema.TensorT(name=name, shape=[1, *size, 3], type=schema.TensorType.FLOAT32)
        if quantisation:
            made.type = schema.TensorType.INT8
            made.quantization = schema.QuantizationParametersT(
                scale=[quantisation[0] * gain], zeroPoint=quantisation[1:]
            )
        return made

    add = schema.OperatorT(
        inputs=[0, 0],
        outputs=[1],
        builtinOptionsType=schema.BuiltinOptions.AddOptions,
        builtinOptions=schema.AddOptionsT(),
    )
    graph = schema.SubGraphT(tensors=[tensor("x", 1), tensor("y", 2)], inputs=[0], outputs=[1], operators=[add])
    model = schema.ModelT(
        version=3, operatorCodes=[schema.OperatorCodeT()], subgraphs=[graph], buffers=[schema.BufferT()]
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path
