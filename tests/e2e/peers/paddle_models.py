"""Reads, writes and runs models with PaddlePaddle. Results are JSON.

    paddle_models.py tensors FOLDER        writes a file for each dtype, and more
    paddle_models.py read FILE...          the tensor in each file
    paddle_models.py combined FILE PROGRAM the tensors of a combined file
    paddle_models.py model FOLDER          writes net.pdiparams and its program
    paddle_models.py run PROGRAM [PARAMS]  the model's output for INPUT

The program is PIR, or protobuf with FLAGS_enable_pir_api=0.
"""

import json
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import inference
from paddle.base import core

INPUT = np.arange(6, dtype=np.float32).reshape(2, 3)
DTYPES = """bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64
    complex64 complex128 float8_e4m3fn float8_e5m2""".split()  # noqa: SIM905


def describe(tensor):
    array = np.array(tensor)
    return {"shape": tensor.shape(), "lod": tensor.lod(), "hex": array.tobytes().hex()}


def dense(array, lod=()):
    tensor = core.DenseTensor()
    tensor.set(array, paddle.CPUPlace())
    if lod:
        tensor.set_lod(lod)
    return tensor


def tensors(folder):
    values = paddle.to_tensor(INPUT)
    held = {dtype: values.astype(dtype) for dtype in DTYPES}
    saved = {dtype: tensor.get_tensor() for dtype, tensor in held.items()}
    saved["lod"] = dense(np.arange(5).reshape(5, 1), [[0, 2, 3], [0, 1, 1, 5]])
    saved["scalar"] = dense(np.array(2.5))
    for name, tensor in saved.items():
        core.save_dense_tensor(tensor, f"{folder}/{name}")
    table = core.SelectedRows([0, 7], 10)
    table.get_tensor().set(INPUT, paddle.CPUPlace())
    core.save_selected_rows(table, f"{folder}/rows")
    paddle.save({"w": values}, f"{folder}/state.pdparams")
    # Paddle misreports the item size of an 8-bit float to NumPy.
    bits = {name: held[name].view("uint8") for name in DTYPES if "float8" in name}
    saved |= {name: tensor.get_tensor() for name, tensor in bits.items()}
    return {name: describe(tensor) for name, tensor in saved.items()}


def read(*paths):
    loaded = {}
    for path in paths:
        tensor = core.DenseTensor()
        core.load_dense_tensor(tensor, path)
        loaded[Path(path).name] = describe(tensor)
    return loaded


def combined(path, program_path):
    program = core.ProgramDesc(Path(program_path).read_bytes())
    names = sorted(variable.name() for variable in program.block(0).all_vars())
    # The loader takes the device from the tensors that it replaces.
    loaded = [dense(INPUT) for _ in names]
    core.load_combine_func(path, names, loaded, False, paddle.CPUPlace())
    return dict(zip(names, map(describe, loaded), strict=True))


def model(folder):
    """Twelve layers, so that fc_10 sorts before fc_2."""
    paddle.enable_static()
    paddle.seed(1)
    value = x = paddle.static.data("x", [None, 3])
    for _ in range(12):
        bias = paddle.nn.initializer.Normal()
        value = paddle.static.nn.fc(value, 3, bias_attr=bias, activation="tanh")
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(f"{folder}/net", [x], [value], executor)
    scope = paddle.static.global_scope()
    names = [f"fc_{i}.{part}_0" for i in range(12) for part in "wb"]
    return {n: np.array(scope.find_var(n).get_tensor()).tolist() for n in names}


def run(*paths):
    config = inference.Config(*paths)
    config.disable_glog_info()
    predictor = inference.create_predictor(config)
    predictor.get_input_handle("x").copy_from_cpu(INPUT)
    predictor.run()
    (output,) = predictor.get_output_names()
    return predictor.get_output_handle(output).copy_to_cpu().tolist()


if __name__ == "__main__":
    commands = {f.__name__: f for f in (tensors, read, combined, model, run)}
    print(json.dumps(commands[sys.argv[1]](*sys.argv[2:])))
