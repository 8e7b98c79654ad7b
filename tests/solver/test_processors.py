"""The kernel and optimality tests again, in the machine code that other processors get."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features

# After the tests, the script makes sure that the wider registers really were not used.
SCRIPT = """
import sys
import pytest

status = pytest.main([
    "-q", "-x", "-p", "no:cacheprovider",
    "tests/kernels/test_values.py::test_blocks_that_span_several_panels",
    "tests/kernels/test_operator.py::test_blocks_and_products_are_within_the_error_bound",
    "tests/kernels/test_operator.py::test_a_mirrored_block_is_the_plain_one_to_the_last_bit",
    "tests/svm/test_training.py::test_decisions_in_16_bits_are_within_their_bound_or_unknown",
    "tests/explain/test_contributions.py::test_few_nodes_integrate_a_product_of_many_factors",
    "tests/solver/test_path.py::test_each_problem_of_a_batch_is_optimal",
    "tests/solver/test_path.py::test_each_method_is_optimal",
    "tests/solver/test_path.py::test_ten_thousand_rows_are_optimal_along_a_path_of_costs"
    "[c_svc-rbf-0-costs0]",
])
from svmcli.kernels.cpu.tiles import sweep

code = "".join(sweep.inspect_asm().values())
used, unused = sys.argv[1:]
assert used in code and unused not in code
sys.exit(status)
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 processor")
@pytest.mark.parametrize(
    ("name", "features", "registers"),
    [("haswell", "+avx,+avx2,+fma", ["%ymm", "%zmm"]), ("generic", "", ["%xmm", "%ymm"])],
    ids=["avx2", "generic"],
)
def test_other_processors_reach_the_same_optimum(name, features, registers, tmp_path):
    if features and not get_host_cpu_features().get("avx2"):
        pytest.skip("needs a processor with AVX2")
    forced = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": tmp_path}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *registers],
        cwd=Path(__file__).parents[2],
        env=os.environ | {key: str(value) for key, value in forced.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
