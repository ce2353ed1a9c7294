"""The large matmul as a test for `pytest --fencepost`, and as a script that uses the Python API."""

import sys

from benchmarks.workloads import matmul, timed


def test_matmul():
    timed(matmul, large=False)
    print(f"\nmatmul {timed(matmul, large=True):.4f}")


if __name__ == "__main__":
    import fencepost

    with fencepost.device(sys.argv[1]) as gpu:
        test_matmul()
    gpu.report.assert_clean()
