"""What `headrace train` and `learner` become: the mesh's two sizes, CONFIG, and its options."""

import importlib.util
import os
import signal
import sys
import traceback

from headrace._errors import InputError, RunError


def check_installed() -> None:
    missing = [name for name in ("jax", "optax", "orbax") if not importlib.util.find_spec(name)]
    if missing:
        raise InputError(
            f'{sys.executable} lacks {" and ".join(missing)}; run `pip install ".[jax]"` in '
            "Headrace's repository, or set HEADRACE_PYTHON to a Python that has them, or "
            "learn.backend to c"
        )


def run(words: list[str]) -> None:
    check_installed()
    from headrace.jax import loop

    data, tensor, config, *rest = (word for word in words if word != "--json")
    loop.learn(int(data), int(tensor), config, rest, as_json="--json" in words)


def main() -> None:
    # A KeyboardInterrupt can get lost while JAX is imported.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status = 1
    try:
        run(sys.argv[1:])
        return
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        status += isinstance(error, InputError)
    except Exception:
        traceback.print_exc()
    # JAX's own exit would wait for the other hosts.
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
