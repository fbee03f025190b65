import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def exported(dpconf):
    """Export a config, and run a program beside it in that library's environment. The program prints JSON."""

    def run(text, target, program=None):
        Path("c.yaml").write_text(text, "utf-8")
        result = dpconf(f"export c.yaml --to {target} -o exported.py --force")
        assert result.code == 0, result.err
        name = {"dp-accounting": "accountants"}.get(target, target)
        python = sys.executable if target == "opendp" else f"{os.environ['DPCONF_PEERS']}/{name}/bin/python"
        command = [python, "-c", f"import json, exported\n{program}"] if program else [python, "exported.py"]
        local = {"PYSPARK_PYTHON": python, "SPARK_LOCAL_IP": "127.0.0.1"}
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | local)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout[done.stdout.index("{") :])

    return run
