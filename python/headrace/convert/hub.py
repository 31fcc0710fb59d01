"""A split of a dataset on the hub, streamed through the `datasets` library."""

import itertools
import os
import re
from collections.abc import Iterator

from headrace._errors import Error, InputError, RunError
from headrace.convert.batches import BATCH_ROWS, rows_of
from headrace.convert.cache import Unreachable

SPELLING = re.compile(
    r"hf:(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<config>[^:@]+))?(?:@(?P<revision>[^:]+))?"
    r"(?::(?P<split>[\w.-]+)(?:\[:(?P<limit>[1-9][0-9]*)\])?)?"
)
OFFLINE_SWITCHES = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE")
TIMEOUT_S = 10


class Dataset:
    def __init__(self, spelling: str, default_split: str) -> None:
        match = SPELLING.fullmatch(spelling)
        if not match:
            raise InputError(
                f"{spelling} must be written hf:OWNER/NAME[/CONFIG][@REVISION][:SPLIT], as in "
                "hf:openai/gsm8k/main:train, or with :train[:1000] for the first rows"
            )
        self.repo, self.config, self.revision = match["repo"], match["config"], match["revision"]
        self.split = match["split"] or default_split
        self.limit = int(match["limit"]) if match["limit"] else None
        self.name = spelling if match["split"] else f"{spelling}:{default_split}"

    def version(self) -> str:
        for switch in OFFLINE_SWITCHES:
            if os.environ.get(switch, "").lower() in ("1", "on", "yes", "true"):
                raise Unreachable(f"cannot fetch {self.name}, as {switch} is set")
        if re.fullmatch("[0-9a-f]{40}", self.revision or ""):
            return self.revision
        import huggingface_hub

        try:
            api = huggingface_hub.HfApi()
            info = api.dataset_info(self.repo, revision=self.revision, timeout=TIMEOUT_S)
        except ValueError as error:
            raise InputError(f"{self.name}: {error}") from error
        except Exception as error:  # whose types differ between versions of the library
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403, 404):
                what = f"revision {self.revision} of " if self.revision else ""
                raise InputError(
                    f"{self.name}: the hub has no {what}dataset {self.repo} that you may read "
                    f"(HTTP status {status}); check the name, and set HF_TOKEN if it is private "
                    "or gated"
                ) from error
            why = f"HTTP status {status}" if status else type(error).__name__
            raise Unreachable(f"cannot reach the hub for {self.name} ({why})") from error
        self.revision = str(info.sha)  # so that the rows are those of this very commit
        return self.revision

    def _stream(self) -> Iterator[object]:
        import datasets

        datasets.disable_progress_bars()
        try:
            splits = datasets.load_dataset(
                self.repo, self.config, revision=self.revision, streaming=True
            )
        except (ValueError, FileNotFoundError, RuntimeError) as error:
            # Its example of usage is for Python.
            why = str(error).partition("\nExample of usage")[0].replace("\n", " ")
            how = f"; write it as hf:{self.repo}/CONFIG" if "config" in why.lower() else ""
            raise InputError(f"{self.name}: {why}{how}") from error
        if self.split not in splits:
            raise InputError(
                f"{self.name}: there is no split {self.split!r}, only {', '.join(splits)}; name "
                "one after the colon"
            )
        # As Arrow, which spares decoding images and sound.
        for batch in splits[self.split].with_format("arrow").iter(BATCH_ROWS):
            yield from rows_of(batch, self.name)

    def rows(self) -> Iterator[object]:
        try:
            yield from itertools.islice(self._stream(), self.limit)
        except (Error, ImportError):
            raise
        except Exception as error:
            raise RunError(f"cannot fetch {self.name}: {type(error).__name__}: {error}") from error
