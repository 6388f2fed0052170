"""Fresh interpreters, for behaviour that depends on the state of a process."""

import os
import subprocess
import sys
import textwrap


def python_command(script):
    return [sys.executable, "-c", textwrap.dedent(script)]


def run_python(script, **environment):
    done = subprocess.run(
        python_command(script), env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
