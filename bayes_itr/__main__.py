"""The entry point of `bayes-itr` and of `python -m bayes_itr`."""

from bayes_itr.environment import configure_process
from bayes_itr.interrupts import exit_on_signals


def main() -> None:
    exit_on_signals()
    configure_process()
    # Imported last, so that the signal handlers and the settings apply to every import.
    from bayes_itr.cli import app

    app(prog_name="bayes-itr")


if __name__ == "__main__":
    main()
