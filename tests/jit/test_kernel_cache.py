"""Kernels and users' scoring functions are recompiled when the code or constants that they use change."""

import sys
import textwrap
from types import ModuleType

import numba
import pytest

from queuegym.jit import Kernel, inlined
from queuegym.jit.reachable import ReachableCode
from queuegym.mapping.instance import Instance

from helpers import make_random_workload, simulate_start_times


@pytest.fixture
def define_module(monkeypatch):
    """Return a function that executes source code as a module without a file, as a notebook does."""

    def execute_source(name, source):
        module = ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec("import numba, numpy as np\nfrom queuegym.jit import inlined\n" + textwrap.dedent(source), vars(module))
        return module

    return execute_source


@pytest.mark.parametrize(
    ("helper", "caller"),
    [
        (
            "@inlined\ndef get_value(): return VALUE",
            "from user_helper import get_value\ndef run_kernel(): return get_value()",
        ),
        ("@inlined\ndef get_value(): return VALUE", "import user_helper as h\ndef run_kernel(): return h.get_value()"),
        (
            "@inlined\ndef get_value(x=VALUE): return x",
            "from user_helper import *\ndef run_kernel(): return get_value()",
        ),
        (
            "@numba.njit\ndef get_value(): return VALUE",
            "from user_helper import get_value\ndef run_kernel(): return get_value()",
        ),
        ("X = VALUE", "import user_helper\ndef run_kernel(): return user_helper.X"),
        ("X = (0, VALUE)", "from user_helper import X\ndef run_kernel(): return X[1]"),
        ("X = np.array([0, VALUE])", "from user_helper import X\ndef run_kernel(): return X[1]"),
        (
            "def make_getter(x): return inlined(lambda: x)\nget_value = make_getter(VALUE)",
            "from user_helper import get_value\nrun_kernel = lambda: get_value()",
        ),
        (
            "def get_value(): pass\nnumba.extending.overload(get_value)(lambda: lambda: VALUE)",
            "from user_helper import get_value\ndef run_kernel(): return get_value()",
        ),
    ],
)
def test_kernel_is_recompiled_when_an_imported_helper_changes(define_module, helper, caller):
    for value in (1001, 1002):
        define_module("user_helper", helper.replace("VALUE", str(value)))
        assert Kernel(define_module("user_caller", caller).run_kernel)() == value


def test_digest_ignores_comments_docstrings_and_unreached_code(define_module):
    first = define_module("user_caller", 'def run_kernel():\n    "One."\n    return 1000')
    second = define_module("user_caller", 'X = 3\n# Comment.\ndef run_kernel():\n    "Two."\n\n    return 1000')
    assert ReachableCode(first.run_kernel).digest == ReachableCode(second.run_kernel).digest


def test_kernel_without_a_source_file_is_loaded_from_the_cache(define_module):
    for _ in range(2):
        kernel = Kernel(define_module("user_caller", "def run_kernel(): return 1003").run_kernel)
        assert kernel() == 1003
    assert kernel._dispatcher.stats.cache_hits.total() == 1


def test_cache_distinguishes_named_tuples_by_field_order(define_module):
    for fields, expected in (("a b", 1), ("b a", 2)):
        source = f"import collections\nPair = collections.namedtuple('Pair', '{fields}')\ndef run_kernel(p): return p.a"
        module = define_module("user_caller", source)
        assert Kernel(module.run_kernel)(module.Pair(1, 2)) == expected


@pytest.mark.parametrize("decorator", [inlined, numba.njit], ids=["inlined", "njit"])
def test_new_kernels_and_rules_use_a_changed_global_of_a_compiled_helper(define_module, decorator):
    module = define_module(
        "user_caller",
        """
        def get_sign(): return SIGN
        def run_kernel(): return get_sign()
        def score(job): return get_sign() * job.request
        def metric(best, second, completions): return get_sign() * best
        """,
    )
    module.get_sign = decorator(module.get_sign)
    workload, instance = make_random_workload(0), Instance([[1, 4], [2, 9], [7, 3], [5, 5]])
    for module.SIGN, expected_score, mapping_agent in (
        (1, "easy-sjf", "min-min"),
        (-1, lambda job: -job.request, "max-min"),
    ):
        assert simulate_start_times(workload, module.score) == simulate_start_times(workload, expected_score)
        assert simulate_start_times(instance, module.metric) == simulate_start_times(instance, mapping_agent)
        assert Kernel(module.run_kernel)() == module.SIGN
    assert simulate_start_times(workload, module.score) != simulate_start_times(workload, "easy-sjf")
    assert simulate_start_times(instance, "min-min") != simulate_start_times(instance, "max-min")
