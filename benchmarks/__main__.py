"""Run all benchmarks, or the named ones: ``python -m benchmarks [name ...]``."""

import subprocess
import sys

NAMES = (
    *("speed", "shapes", "survey", "interfaces", "scaling", "limits", "startup", "optimum"),
    *("families", "applications", "estimators", "streaming", "large", "gradients", "gpu"),
    *("everyday", "formulas", "transition_formulas", "coverage"),
    *("continuous_time", "semi_markov", "bayes", "calibration", "variational"),
    *("switching", "rbf", "hybrid_control"),
)


def main(names: tuple[str, ...] = ()) -> None:
    """Each gets a process of its own, so that none inherits another's threads or memory."""
    if unknown := [name for name in names if name not in NAMES]:
        sys.exit(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(NAMES)}")
    failed = []
    for name in names or NAMES:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(tuple(sys.argv[1:]))
