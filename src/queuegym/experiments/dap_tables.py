"""The values published by Gritsenko et al. (2015), indexed by queuegym's agent names."""

import pandas as pd

CRITERIA = ["makespan", "resource_usage", "slowdown"]


def _make_table(rows: dict[str, tuple[float, float, float]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(rows, orient="index", columns=CRITERIA).rename_axis("agent")


HURST_EXPONENTS = {"Zewura": 0.714731, "Lomonosov": 0.69814}
_ARCHITECTURES = pd.Index(list("abcd"), name="architecture")
TABLE_1 = {
    "Zewura": pd.DataFrame({"objective": (2.48, 1.69, 2.24, 1.52), "F1": (70.4, 95.04, 84.88, 96.13)}, _ARCHITECTURES),
    "Lomonosov": pd.DataFrame(
        {"objective": (2.49, 1.09, 1.97, 1.33), "F1": (58.08, 92.13, 80.8, 91.4)}, _ARCHITECTURES
    ),
}
TABLE_3 = _make_table(
    {
        "fcfs": (16_630_898, 77.016, 10_916.3),
        "smallest-first": (16_410_022, 85.044, 956.993),
        "conservative": (14_977_165, 90.989, 493.165),
        "easy": (15_224_472, 87.931, 1111.56),
        "lcfs": (15_754_907, 82.744, 1904.01),
        "sjf": (16_159_979, 86.088, 1184.29),
        "first-fit": (16_109_705, 79.82, 6960.19),
        "pbs-pro": (15_214_316, 88.3, 465.714),
        "bsg": (15_365_688, 86.653, 576.358),
        "esg": (15_074_443, 92.642, 261.779),
        "dap": (15_223_893, 92.284, 257.016),
        "best-gap": (15_372_390, 92.749, 238.452),
        "tabu": (15_698_837, 83.738, 1933.40),
        "edf": (16_630_898, 77.016, 10_916.3),
    }
)
TABLE_4 = _make_table(
    {
        "fcfs": (107_100_566, 98.45, 612.998),
        "smallest-first": (107_108_258, 99.027, 69.3385),
        "conservative": (107_098_023, 98.753, 212.874),
        "easy": (107_097_817, 98.547, 151.005),
        "lcfs": (107_099_830, 98.69, 208.288),
        "sjf": (107_101_707, 98.974, 254.501),
        "first-fit": (107_100_548, 98.785, 596.212),
        "pbs-pro": (107_099_792, 99.131, 186.287),
        "bsg": (107_100_516, 98.997, 289.059),
        "esg": (107_098_164, 98.89, 76.4019),
        "dap": (107_098_060, 98.965, 88.2647),
        "best-gap": (107_098_124, 99.051, 90.6587),
        "tabu": (107_100_516, 98.623, 309.628),
        "edf": (107_100_566, 98.45, 612.998),
    }
)

TABLE_5 = pd.Series({"conservative": 0.038, "dap": 0.9474, "best-gap": 0.1391, "tabu": 0.2856})
TABLE_6 = pd.Series(
    {"smallest-first": 0.1813, "easy": 0.0143, "pbs-pro": 0.0585, "dap": 0.4249, "best-gap": 0.4442, "tabu": 0.7653}
)
# Tables 5 and 6 follow from Tables 3 and 4 only if these columns are relabelled as follows.
SHIFTED_LABELS = {"esg": "dap", "dap": "best-gap", "best-gap": "tabu"}
