import onnx


def save_text(path, text, opset=19, **initializers):
    """A graph in ONNX's own syntax."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "other": 1]> {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in initializers.items()
    )
    onnx.save(model, path)
    return path
