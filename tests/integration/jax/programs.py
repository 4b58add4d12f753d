"""JAX programs that know nothing of LCCL. `programs.py NAME...` runs them as one process of a job.

Each checks its results against NumPy. With RESULTS set, they are also saved in that folder.
"""

import itertools
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])

results = []


def mesh_of(*shape, order=None):
    devices = np.array(jax.devices())[order or slice(None)]
    return Mesh(devices.reshape(shape or -1), ("x", "y", "z")[: len(shape) or 1])


def put(array, mesh, spec=None):
    """By default, device i of the mesh gets row i."""
    sharding = NamedSharding(mesh, P(mesh.axis_names) if spec is None else spec)
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def on_rows(function, mesh):
    def on_block(blocks):
        return jax.tree.map(lambda row: row[None], function(jax.tree.map(lambda b: b[0], blocks)))

    spec = P(mesh.axis_names)
    return jax.jit(jax.shard_map(on_block, mesh=mesh, in_specs=spec, out_specs=spec))


def check(found, expected, what="", tolerance=0):
    assert found.shape == np.shape(expected), what
    for shard in found.addressable_shards:
        mine = np.asarray(shard.data).astype(complex)
        wanted = np.asarray(expected)[shard.index].astype(complex)
        np.testing.assert_allclose(mine, wanted, tolerance, tolerance, err_msg=str(what))
        results.append(mine.ravel()[:1000])


def values(*shape, dtype="f4", most=50):
    """Small whole numbers, on which every order of arithmetic gives the same bits."""
    real, imaginary = np.random.default_rng(shape).integers(0, most, (2, *shape))
    return (real + 1j * imaginary if jnp.dtype(dtype).kind == "c" else real).astype(dtype)


def blocks(rows):
    return rows.reshape(len(rows), len(rows), -1)


def ring(axis):
    return [(i, (i + 1) % lax.axis_size(axis)) for i in range(lax.axis_size(axis))]


# Each collective in JAX, and in NumPy on the rows of a whole group.
COLLECTIVES = {
    "psum": (lax.psum, lambda rows: [rows.sum(0)] * len(rows)),
    "pmax": (lax.pmax, lambda rows: [rows.max(0)] * len(rows)),
    "pmin": (lax.pmin, lambda rows: [rows.min(0)] * len(rows)),
    "all_gather": (
        lambda row, axis: lax.all_gather(row, axis, tiled=True),
        lambda rows: [rows.ravel()] * len(rows),
    ),
    "psum_scatter": (
        lambda row, axis: lax.psum_scatter(row, axis, tiled=True),
        lambda rows: blocks(rows).sum(0),
    ),
    "all_to_all": (
        lambda row, axis: lax.all_to_all(row, axis, 0, 0, tiled=True),
        lambda rows: blocks(rows).swapaxes(0, 1).reshape(rows.shape),
    ),
    "ppermute": (
        lambda row, axis: lax.ppermute(row, axis, ring(axis)),
        lambda rows: np.roll(rows, 1, 0),
    ),
    "ppermute, not all": (
        lambda row, axis: lax.ppermute(row, axis, ring(axis)[:-1]),
        lambda rows: [0 * rows[0], *rows[:-1]],
    ),
}


def check_collectives(mesh, axis, inputs, names=tuple(COLLECTIVES)):
    """All in one program, where XLA may run them side by side."""
    run = on_rows(lambda rows: [[COLLECTIVES[n][0](r, axis) for n in names] for r in rows], mesh)
    along = [mesh.axis_names.index(name) for name in np.atleast_1d(axis)]
    places = np.arange(mesh.size).reshape(mesh.devices.shape)
    groups = np.moveaxis(places, along, range(-len(along), 0))
    groups = groups.reshape(-1, np.prod(groups.shape[-len(along) :]))
    for rows, outputs in zip(inputs, run([put(rows, mesh) for rows in inputs]), strict=True):
        exact = rows.astype(complex if rows.dtype.kind == "c" else float)
        for name, found in zip(names, outputs, strict=True):
            expected = np.concatenate([COLLECTIVES[name][1](exact[group]) for group in groups])
            check(found, expected[np.argsort(groups.ravel())], (name, axis, rows.dtype))


def collectives():
    count = jax.device_count()
    inputs = [values(count, count), values(count, count * 20_001)]
    check_collectives(mesh_of(), "x", inputs)
    if count == 4:
        check_collectives(mesh_of(2, 2), "x", inputs)
        check_collectives(mesh_of(2, 2), "y", inputs)
        check_collectives(mesh_of(2, 2), ("y", "x"), inputs[:1], ["psum", "all_gather"])


def training():
    """The batch is sharded one way and the hidden layer the other. XLA chooses the collectives."""
    mesh = mesh_of(2, 2) if jax.device_count() == 4 else mesh_of(-1, 1)
    random = np.random.default_rng(0)
    x, y, a, b = (random.normal(size=s).astype("f4") for s in [(24, 8), (24, 4), (8, 16), (16, 4)])

    @jax.jit
    def step(weights, x, y):
        slopes = jax.grad(lambda w: ((jnp.tanh(x @ w[0]) @ w[1] - y) ** 2).mean())(weights)
        return [weight - 0.05 * slope for weight, slope in zip(weights, slopes)]

    weights = [put(a, mesh, P(None, "y")), put(b, mesh, P("y"))]
    batch = put(x, mesh, P("x")), put(y, mesh, P("x"))
    for _ in range(20):
        weights = step(weights, *batch)
        hidden = np.tanh(x @ a)
        error = 2 * (hidden @ b - y) / y.size
        a, b = a - 0.05 * x.T @ (error @ b.T * (1 - hidden**2)), b - 0.05 * hidden.T @ error
    check(weights[0], a, tolerance=1e-4)
    check(weights[1], b, tolerance=1e-4)


def types():
    mesh = mesh_of()

    def rows_of(*dtypes, most=50):
        return [values(SIZE, 3 * SIZE, dtype=dtype, most=most) for dtype in dtypes]

    with jax.enable_x64():
        signed = [-rows + 25 for rows in rows_of("i1", "i2", "i4", "i8", "f8", jnp.bfloat16)]
        unsigned = rows_of("u1", "u2", "u4", "u8")
        complexes = rows_of("c8", "c16", most=5)
        check_collectives(mesh, "x", signed + unsigned, ["psum", "pmax", "pmin", "all_gather"])
        check_collectives(mesh, "x", complexes, [n for n in COLLECTIVES if "pm" not in n])
        check_collectives(mesh, "x", rows_of(jnp.int4, bool, most=2), ["psum", "ppermute"])

        # Only XLA's own partitioning makes these reductions.
        factors = complexes + rows_of("i4", "f4", most=5)
        products = jax.jit(lambda inputs: [rows.prod(0) for rows in inputs])
        for rows, found in zip(factors, products([put(rows, mesh) for rows in factors])):
            check(found, rows.prod(0), ("prod", rows.dtype))
        flags = values(SIZE, 64, dtype=bool, most=2)
        found = jax.jit(lambda rows: jnp.stack([rows.any(0), rows.all(0)]))(put(flags, mesh))
        check(found, [flags.any(0), flags.all(0)])
    check_collectives(mesh, "x", [values(SIZE, 0)], ["psum", "ppermute"])


def small_floats():
    mesh = mesh_of()
    halves = [values(SIZE, SIZE * length, dtype="f2") for length in range(1, 8)]
    check_collectives(mesh, "x", [*halves, values(SIZE, SIZE, dtype=jnp.float8_e4m3fn, most=4)])

    constant, rows = values(1000, dtype="f2"), values(SIZE, 1000, dtype="f2", most=5)

    def in_a_loop(row):
        with jax.named_scope('f16[1] "all-reduce(%x)" {'):
            return lax.fori_loop(0, 3, lambda _, row: row + lax.psum(row, "x"), row) + constant

    expected = rows
    for _ in range(3):
        expected = expected + expected.sum(0)
    check(on_rows(in_a_loop, mesh)(put(rows, mesh)), expected + constant)
    check(
        jax.jit(lambda rows: rows + rows.max(0), donate_argnums=0)(put(rows, mesh)),
        rows + rows.max(0),
    )


def irregular_groups():
    """Of four processes, only some need each new group. An MPI would hang or mix the groups up."""
    rows = values(4, 4)
    if RANK < 2:
        check_collectives(mesh_of(order=[0, 1]), "x", [rows[:2]], ["psum"])
    check_collectives(mesh_of(), "x", [rows], ["psum"])
    check_collectives(mesh_of(2, 2, order=[0, 1, 3, 2]), "y", [rows], ["all_gather"])
    check_collectives(mesh_of(4, 1), "y", [rows], ["psum", "all_gather"])
    check_collectives(mesh_of(order=[RANK]), "x", [rows[:1]], ["psum", "ppermute"])

    def sum_in_one_column(row):
        def total():
            return lax.pcast(lax.psum(row, "x"), "x", to="varying")

        return lax.cond(lax.axis_index("y") == 1, total, lambda: row)

    found = on_rows(sum_in_one_column, mesh_of(2, 2))(put(rows, mesh_of(2, 2)))
    check(found, [rows[0], rows[1] + rows[3], rows[2], rows[1] + rows[3]])


def groups_in_any_order():
    """Each process has two devices, and comes first to another of two meshes."""
    inputs = values(2, 500, 500, most=3)

    def start(first_device):
        mesh = mesh_of(order=[first_device, first_device + 2])
        return on_rows(lambda row: lax.psum(row @ row, "x"), mesh)(put(inputs, mesh))

    for found in [start(RANK), start(1 - RANK)]:
        check(found, [(inputs @ inputs).sum(0)] * 2)


def cached_float16_sum():
    mesh, inputs = mesh_of(), values(SIZE, 4, dtype="f2")
    found = on_rows(lambda row: lax.psum(row, "x"), mesh)(put(inputs, mesh))
    check(found, [inputs.sum(0)] * SIZE)


def resharding():
    """Over eight devices, XLA writes its groups in every way that it has."""
    array = values(8, 8)
    for shape in (2, 4), (4, 2):
        mesh = mesh_of(*shape)
        specs = [P("x", "y"), P("y", "x"), P(None, ("y", "x")), P(("x", "y")), P("y"), P()]
        pairs = list(itertools.permutations(specs, 2))
        targets = [NamedSharding(mesh, target) for _, target in pairs]
        move = jax.jit(lambda arrays: arrays, out_shardings=targets)
        for pair, found in zip(pairs, move([put(array, mesh, source) for source, _ in pairs])):
            check(found, array, pair)


def many_at_once():
    """Programs that do not depend on each other, with work that XLA spreads over its threads."""
    mesh = mesh_of()
    rows, eye = values(mesh.size, 64, 64), np.eye(64, dtype="f4")
    run = on_rows(lambda row: [lax.psum((row + i) @ eye, "x") for i in range(4)], mesh)
    turns = 20  # with several devices in a process XLA stalls past 32, on Gloo too
    inputs = [put(rows + turn, mesh) for turn in range(turns)]
    for turn, outputs in enumerate([run(rows) for rows in inputs]):
        for i, found in enumerate(outputs):
            check(found, [(rows + turn + i).sum(0)] * mesh.size)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(one_sum).result()


def one_sum():
    check_collectives(mesh_of(), "x", [values(jax.device_count(), 4)], ["psum"])


def other_ways_in():
    from jax.experimental import multihost_utils, serialize_executable

    mesh, rows = mesh_of(order=list(reversed(range(SIZE)))), values(SIZE, 4)
    lowered = on_rows(lambda row: lax.psum(row, "x"), mesh).lower(put(rows, mesh))
    saved = serialize_executable.serialize(lowered.compile())
    run = serialize_executable.deserialize_and_load(*saved, execution_devices=[*mesh.devices])
    check(run(put(rows, mesh)), [rows.sum(0)] * SIZE)
    if RANK == 1:  # compiling waits for nobody
        on_rows(lambda row: lax.psum(row, "x"), mesh_of()).lower(rows).compile().cost_analysis()
    assert multihost_utils.process_allgather(RANK).tolist() == list(range(SIZE))
    total = jax.pmap(lambda x: lax.psum(x, "x"), "x")(np.ones(1))
    assert total.addressable_data(0) == SIZE


def start_again():
    from jax.extend.backend import clear_backends

    clear_backends()
    jax.distributed.shutdown()
    jax.distributed.initialize("127.0.0.1:19999", SIZE, SIZE - 1 - RANK)


def with_torch():
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    work = dist.all_reduce(tensor := torch.ones(1 << 20), async_op=True)
    one_sum()
    work.wait()
    assert tensor.eq(SIZE).all()
    print(type(work).__module__)
    dist.destroy_process_group()


def too_late_for_the_library():
    os.environ["MPITRAMPOLINE_LIB"] = "/absent/liblccl_jax.so"


def last_dies():
    jax.devices()
    if RANK == SIZE - 1:
        os.kill(os.getpid(), signal.SIGKILL)


def last_raises():
    if RANK == SIZE - 1:
        raise ValueError("a fault of the program's")


def last_differs():
    check_collectives(mesh_of(), "x", [values(SIZE, 4)], ["pmax" if RANK == SIZE - 1 else "psum"])


def loaded():
    with open("/proc/self/maps") as maps:
        print("libraries:", "/lccl/" in maps.read())
    print("modules:", sorted(name for name in sys.modules if name.startswith("lccl")))


if __name__ == "__main__":
    jax.distributed.initialize(num_processes=SIZE, process_id=RANK)
    for program in sys.argv[1:]:
        globals()[program]()
    if folder := os.environ.get("RESULTS"):
        np.save(f"{folder}/{RANK}.npy", np.concatenate(results))
