"""What the binary runs (src/task/common/dataset.c).

Prints {"format": 1} with the `file` that holds the rows, or with an `error` and an exit `status`.
"""

import json
import os
import sys

from headrace._errors import Error, InputError
from headrace.convert import cache, hub, shards


def convert(source: str, default_split: str) -> dict[str, object]:
    try:
        is_hub = source.startswith("hf:")
        rows = hub.Dataset(source, default_split) if is_hub else shards.Shards(source)
        return {"file": str(cache.converted(rows))}
    except Error as error:
        return {"error": str(error), "status": 2 if isinstance(error, InputError) else 1}
    except ImportError as error:
        missing = (error.name or "").partition(".")[0]
        if missing not in ("pyarrow", "datasets", "huggingface_hub"):
            raise
        package = "pyarrow" if missing == "pyarrow" and not is_hub else "datasets"
        advice = f"install it with: {sys.executable} -m pip install {package}"
        return {"error": f"reading {source} needs {package} ({error}); {advice}", "status": 2}


def main(source: str, default_split: str) -> None:
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what libraries print belongs in the log
    print(json.dumps({"format": 1, **convert(source, default_split)}), file=answer, flush=True)
    # Arrow's threads can hang or abort an interpreter that exits in the middle of a stream.
    os._exit(0)
