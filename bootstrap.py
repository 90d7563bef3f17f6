"""Run a command in the project's own environment, and set that up first if need be.

    python bootstrap.py bayes-itr run actg175_cd4 --out results
    python bootstrap.py pytest

Any Python 3 can run this. The environment, in .venv, gets the Python that .python-version names.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
VERSION = (ROOT / ".python-version").read_text().strip()


def is_suitable(python):
    check = f"import ensurepip, sys; sys.exit(not sys.version.startswith('{VERSION}.'))"
    return bool(python) and subprocess.call([str(python), "-c", check], stderr=subprocess.DEVNULL) == 0


def create_environment():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    candidates = [sys.executable, shutil.which(f"python{VERSION}"), *pyenv.glob(f"versions/{VERSION}*/bin/python")]
    python = next(filter(is_suitable, candidates), None)
    if python:
        subprocess.check_call([str(python), "-m", "venv", "--clear", str(ENVIRONMENT)])
        return
    print(f"Python {VERSION} was not found, so uv will download it.", file=sys.stderr)
    tools = ROOT / ".uv"
    subprocess.check_call([sys.executable, "-m", "pip", "install", "--upgrade", "--target", str(tools), "uv"])
    uv = [sys.executable, "-m", "uv", "venv", "--clear", "--seed", "--python", VERSION, str(ENVIRONMENT)]
    subprocess.check_call(uv, cwd=tools)


def install_environment():
    # The record is written last, so an install that was cut short is repeated.
    expected = VERSION.encode() + (ROOT / "pyproject.toml").read_bytes()
    record = ENVIRONMENT / "installed"
    if record.exists() and record.read_bytes() == expected:
        return
    directory = ENVIRONMENT if ENVIRONMENT.exists() else ROOT
    if not os.access(directory, os.W_OK):
        sys.exit(f"The environment must be installed or updated, but {directory} is not writable. Use a writable copy.")
    if not (record.exists() and is_suitable(shutil.which("python", path=str(SCRIPTS)))):
        create_environment()
    print(f"Installing into {ENVIRONMENT}. This takes a minute or two, once.", file=sys.stderr)
    install = [str(SCRIPTS / "python"), "-m", "pip", "install", "--quiet", "--editable", ".[dev]"]
    # Most of the libraries' files are never imported, and Python compiles the others as it meets them.
    subprocess.check_call(install + ["--no-compile"] * (not sys.dont_write_bytecode), cwd=ROOT)
    record.write_bytes(expected)


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    install_environment()
    program = shutil.which(sys.argv[1], path=str(SCRIPTS))
    if program is None:
        sys.exit(f"The environment has no command {sys.argv[1]!r}.")
    command = [program, *sys.argv[2:]]
    if os.name != "nt":
        # The command replaces this process, so it receives every signal itself.
        os.execv(program, command)
    # On Windows, exec does not wait. The console sends Ctrl-C to both processes, and the command handles it.
    signal.signal(signal.SIGINT, lambda *arguments: None)
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
