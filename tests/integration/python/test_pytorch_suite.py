"""PyTorch's own tests of a backend, on two ranks. They skip those that need a GPU or Gloo."""

import os
import sys
import types
import unittest

import ranks
from lccl._torch import has_backends

# PyTorch's tests want `expecttest` for a base class and a flag, and conda-forge does not have it.
sys.modules["expecttest"] = stand_in = types.ModuleType("expecttest")
vars(stand_in).update(TestCase=unittest.TestCase, ACCEPT=False)

from torch.testing._internal.common_distributed import DistTestCases

for feature in "ddp", "subgroup", "plugin":
    DistTestCases.backend_feature[feature].add("lccl")
os.environ.update(BACKEND="lccl", WORLD_SIZE="2")

from torch.testing._internal.distributed import distributed_test as suite

suite.default_pg_timeout = ranks.DEADLINE


class TestLCCL(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self) -> None:
        super().setUp()
        self._start_processes(ranks.forking.Process)

    if has_backends():  # PyTorch then logs any backend that is not its own as "custom"
        test_ddp_logging_data_cpu = None

    def _barrier(self, wait_for: int | None = None, timeout: float = 0) -> None:
        """The suite gives a rank 10 s to arrive, which a busy machine may not."""
        suite.Barrier.sync(wait_for, ranks.DEADLINE)
