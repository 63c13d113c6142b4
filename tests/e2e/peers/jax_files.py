"""Usage: jax_files.py flax|keras|npz FOLDER. Saves with the real libraries.

Prints the tensors that they load again, described, for each weight set.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
from arrays import described

os.environ["KERAS_BACKEND"] = "jax"


def flax_files(folder):
    import jax
    import optax
    from flax import linen, serialization, traverse_util
    from flax.training.train_state import TrainState

    net = linen.Sequential(
        [linen.Dense(300), linen.LayerNorm(param_dtype="bfloat16"), linen.Dense(900)]
    )
    variables = net.init(jax.random.key(0), np.ones((1, 1000)))
    state = TrainState.create(apply_fn=net.apply, params=variables, tx=optax.adam(0.1))
    (folder / "flax_model.msgpack").write_bytes(serialization.to_bytes(variables))
    serialization.MAX_CHUNK_SIZE = 500_000  # It splits only arrays of over 1 GiB.
    (folder / "checkpoint_0").write_bytes(serialization.to_bytes(state))
    for path in folder.iterdir():
        tree = serialization.msgpack_restore(path.read_bytes())
        leaves = traverse_util.flatten_dict(tree, sep=".")
        yield path.name, {k: described(v) for k, v in leaves.items() if k != "step"}


def keras_files(folder):
    import h5py
    import keras

    net = keras.Sequential(
        [
            keras.Input((1000,)),
            keras.layers.Dense(300),
            keras.layers.BatchNormalization(),
            keras.layers.Dense(900, dtype="bfloat16"),
        ]
    )
    net.save_weights(folder / "model.weights.h5")
    net.save(folder / "model.keras")
    net.save_weights(folder / "sharded.weights.json", max_shard_size=0.0012)
    names = [
        f"layers/{layer}/vars/{i}"
        for layer, count in (("dense", 2), ("batch_normalization", 4), ("dense_1", 2))
        for i in range(count)
    ]
    loaded = keras.saving.load_model(folder / "model.keras").get_weights()
    for name in "model.weights.h5", "model.keras", "sharded.weights.json":
        yield name, dict(zip(names, map(described, loaded), strict=True))

    older = keras.Sequential(
        [keras.Input((3,)), keras.layers.Dense(2, name="fc")], name="net"
    )
    older.save(folder / "older.h5")
    with h5py.File(folder / "older.h5") as file:
        names = [
            f"model_weights/fc/{name}"
            for name in file["model_weights/fc"].attrs["weight_names"]
        ]
    loaded = keras.saving.load_model(folder / "older.h5").get_weights()
    yield "older.h5", dict(zip(names, map(described, loaded), strict=True))


def npz_files(folder):
    import jax.numpy as jnp
    import mlx.core as mx

    arrays = {"half": jnp.linspace(-2, 2, 9, dtype="bfloat16"), "w": jnp.ones(3)}
    jnp.savez(folder / "jax.npz", **arrays)
    mx.savez(
        str(folder / "mlx.npz"),
        half=mx.linspace(-2, 2, 9).astype(mx.bfloat16),
        w=mx.ones(3),
    )
    for name in "jax.npz", "mlx.npz":
        yield name, {key: described(array) for key, array in arrays.items()}


if __name__ == "__main__":
    kind, folder = sys.argv[1:]
    writers = {"flax": flax_files, "keras": keras_files, "npz": npz_files}
    print(json.dumps(dict(writers[kind](Path(folder)))))
