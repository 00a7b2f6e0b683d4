import os
import shutil
import subprocess
import sys
from pathlib import Path

import compiled

CALLER = """
from compiled import kernel
from callee import number

@kernel
def doubled():
    return 2 * number()

print(doubled(), sum(doubled.stats.cache_hits.values()))
"""


def test_a_copy_of_the_app_reuses_kernels_until_one_that_they_call_changes(tmp_path):
    def result_and_hits(name, number):
        app = tmp_path / name
        shutil.copytree(Path(compiled.__file__).parent, app / "compiled", dirs_exist_ok=True)
        (app / "caller.py").write_text(CALLER)
        callee = f"from compiled import kernel\n@kernel\ndef number():\n    return {number}\n"
        (app / "callee.py").write_text(callee)
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", "import caller"]
        return subprocess.check_output(command, cwd=app, env=variables, text=True).split()

    assert result_and_hits("first", 1) == ["2", "0"]
    assert result_and_hits("copy", 1) == ["2", "1"]
    assert result_and_hits("copy", 5) == ["10", "0"]
