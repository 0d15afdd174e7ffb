import subprocess
import sys

CALLEE = "from hedgerow.core.kernel import subkernel\n@subkernel\ndef number():\n    return {}\n"
CALLER = """
from hedgerow.core.kernel import kernel
from hedgerow_callee import number
@kernel
def twice():
    return 2 * number()
print(twice())
"""


def test_a_second_process_compiles_nothing_unless_a_callee_changed(tmp_path):
    def run(number):
        (tmp_path / "hedgerow_callee.py").write_text(CALLEE.format(number))
        done = subprocess.run([sys.executable, "-B", tmp_path / "caller.py"], capture_output=True, text=True)
        return int(done.stdout), "compiling" in done.stderr

    (tmp_path / "caller.py").write_text(CALLER)
    assert [run(1), run(1), run(2)] == [(2, True), (2, False), (4, True)]
