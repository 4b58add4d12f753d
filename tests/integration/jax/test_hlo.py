"""Reading a compiled program's groups. The lines are shortened from XLA's."""

import pytest
from lccl import Error
from lccl._jax.hlo import groups_of


def line(attributes, kind="all-reduce", result="f32[2]{0}"):
    return f'  ROOT %a.1 = {result} {kind}(%b), channel_id=1, {attributes}, metadata={{name="x"}}'


@pytest.mark.parametrize(
    ("written", "groups"),
    [
        ("{}", [(0, 1, 2, 3)]),
        ("{{3,1,0},{2}}", [(2,), (3, 1, 0)]),
        ("[2,2]<=[4]", [(0, 1), (2, 3)]),
        ("[2,2]<=[2,2]T(1,0)", [(0, 2), (1, 3)]),
        ("mesh['x'=2,'y'=2] {'y','x'}", [(0, 2, 1, 3)]),
        ("mesh['x'=4] {'x':(1)2}", [(0, 2), (1, 3)]),
        ("mesh['x'=4], device_ids=([2,2]T(1,0)) {'x':(2)2}", [(0, 2), (1, 3)]),
        ("mesh['x'=2,'y'=2], device_ids=(3,0,1,2) {'y'}", [(1, 2), (3, 0)]),
    ],
)
def test_groups_are_read_however_they_are_written(written, groups):
    assert groups_of(line(f"replica_groups={written}"), 4) == groups


def test_a_collective_in_a_users_name_is_only_text():
    assert groups_of('  %a = f32[] add(%b, %c), metadata={name="a all-reduce(b)"}', 4) == []


def test_an_unknown_way_of_writing_groups_is_refused():
    with pytest.raises(Error, match="cannot read this JAX's groups"):
        groups_of(line("replica_groups=spiral(4)"), 4)


@pytest.mark.parametrize(
    ("kind", "least"),
    [("all-reduce", 2**32), ("all-gather", 2**34), ("all-to-all", 2**30)],
)
def test_a_count_that_xla_would_cut_short_is_refused(kind, least):
    assert groups_of(line("replica_groups={}", kind, f"(f32[], f32[{least - 4}]{{0}})"), 4)
    with pytest.raises(Error, match=f"cannot pass LCCL the {kind} of"):
        groups_of(line("replica_groups={}", kind, f"(f32[], f32[2,{least // 2}]{{1,0}})"), 4)
