"""Saves the states of Flax and Optax to the server at argv[1], and loads them back."""

import os
import sys

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from flax.training.train_state import TrainState

import tensorkeep

client, ref = tensorkeep.Client(sys.argv[1]), sys.argv[2]
dense, adam = flax.linen.Dense(4, param_dtype=jnp.bfloat16), optax.adamw(0.1)


def check(state, template):
    client.save(ref, state, wait=False)
    loaded = client.load_like(ref, template)
    assert jax.tree.structure(loaded) == jax.tree.structure(state)
    for ours, theirs in zip(
        jax.tree.leaves(loaded), jax.tree.leaves(state), strict=True
    ):
        assert jnp.asarray(ours).dtype == jnp.asarray(theirs).dtype
        assert (jnp.asarray(ours) == theirs).all()
    return loaded


def refusal(template):
    try:
        client.load_like(ref, template)
    except tensorkeep.MismatchError as error:
        return str(error)
    raise AssertionError("it fitted")


def fresh(seed=0):
    params = dense.init(jax.random.key(seed), jnp.ones(3))
    return TrainState.create(apply_fn=dense.apply, params=params, tx=adam)


trained = fresh().apply_gradients(grads=fresh(1).params)
check(trained, fresh(2))
check(trained, jax.eval_shape(fresh))
check(jax.jit(lambda state: state)(trained), fresh(2))
assert "params.params.kernel" in client.open(ref)
frozen = {
    "a": flax.core.freeze(trained.params),
    "b": None,
    "c": [1.5, optax.MaskedNode()],
}
check(frozen, frozen)


def modules(seed):
    model = nnx.Sequential(
        nnx.Linear(2, 3, rngs=nnx.Rngs(seed)), nnx.Dropout(0.5, rngs=nnx.Rngs(seed))
    )
    return {
        "model": nnx.state(model),
        "optimizer": nnx.state(nnx.Optimizer(model, adam, wrt=nnx.Param)),
    }


check(modules(0), modules(1))

mesh = jax.sharding.Mesh(np.array(jax.devices()), "x")
halves = jax.NamedSharding(mesh, jax.P("x"))
sharded = {"w": jax.device_put(jnp.arange(8.0), halves)}
assert check(sharded, sharded)["w"].sharding == halves
assert "(8,), and the template has float32 (2,)" in refusal({"w": jnp.ones(2)})
assert "template has int32" in refusal({"w": jnp.arange(8)})
assert "['v'] is only in the template" in refusal(sharded | {"v": 1})
