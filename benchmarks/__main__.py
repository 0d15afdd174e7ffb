"""Run the benchmarks: every function `bench_*(settings)` in the modules beside this one."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.harness import Settings, SkippedError
from hedgerow.core.threads import thread_count


def main() -> None:
    suites = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    suites = [name for name in suites if name not in ("__main__", "harness")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("only", nargs="*", help=f"SUITE or SUITE.NAME; the suites are {', '.join(suites)}")
    parser.add_argument("--data", type=Path, help="folder of real data sets (docs/benchmarks/README.md)")
    parser.add_argument("--threads", type=int, default=thread_count(None), help="for us and the peers alike")
    options = parser.parse_args()
    settings = Settings(options.data, options.threads)

    for choice in options.only or suites:
        suite, _, wanted = choice.partition(".")
        if suite not in suites:
            parser.error(f"there is no suite {suite!r}")
        module = importlib.import_module(f"benchmarks.{suite}")
        found = {name[6:]: job for name, job in vars(module).items() if name.startswith("bench_")}
        if wanted and wanted not in found:
            parser.error(f"{suite} has {', '.join(found)}, and no {wanted!r}")
        for name in [wanted] if wanted else found:
            print(f"## {suite}.{name}, {settings.threads} threads\n", flush=True)
            try:
                with threadpool_limits(settings.threads):
                    found[name](settings)
            except SkippedError as reason:
                print(f"Skipped: {reason}.\n")


if __name__ == "__main__":
    main()
