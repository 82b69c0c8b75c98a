"""A checkpoint's files, in a folder or on the Hub. Only its config, its safetensors and its tokenizer are ever read."""

import contextlib
import json
import math
import os
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from samestep import paths
from samestep.checkpoints.blueprint import Refusal
from samestep.files import digest, file_digest, write_atomically
from samestep.network.networks import Checkpoint
from samestep.schema import Frozen, read_text

CONFIG, TOKENIZER = "config.json", "tokenizer.json"
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_PICKLED = (".bin", ".pt", ".pth", ".ckpt", ".pkl")
BYTES = {"F64": 8, "F32": 4, "F16": 2, "BF16": 2}  # of the formats that can be widened or rounded to fp32


class Stored(Frozen):
    """A tensor, as the header of its file describes it."""

    file: str
    dtype: str
    shape: tuple[int, ...]


class Listing(Frozen):
    checkpoint: Checkpoint
    tensors: dict[str, Stored]


@contextlib.contextmanager
def _in_plain_words() -> Iterator[None]:
    """Turns what the Hub's client raises into a refusal."""
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise Refusal("is gated; accept its terms on the Hub, and log in with `hf auth login`") from None
    except errors.RevisionNotFoundError:
        raise Refusal("has no such revision") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise Refusal("is neither a folder here nor a model on the Hub that you may read") from None
    except errors.RemoteEntryNotFoundError:
        raise Refusal(f"is not on the Hub, or has no {CONFIG}") from None
    except (errors.SafetensorsParsingError, errors.NotASafetensorsRepoError):
        raise Refusal("has a safetensors file whose header cannot be read") from None
    except (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled, errors.HTTPError) as error:  # type: ignore[attr-defined]
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        answer = f"answers with status {response.status_code}" if response is not None else "cannot be reached"
        raise Refusal(f"is not a folder here and has not been downloaded, and the Hub {answer}") from None


def _download(name: str, file: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    with _in_plain_words():
        return Path(hf_hub_download(name, file, revision=revision))


def read_json(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"has a {path.name} that is not JSON ({error})") from None
    if not isinstance(values, dict):
        raise Refusal(f"has a {path.name} that is not a JSON object")
    return values


def as_folder(name: str) -> Path | None:
    """Gives the folder that a checkpoint's name stands for, or None if it is a name on the Hub."""
    folder = Path(os.path.abspath(os.path.expanduser(name)))
    if folder.is_file():
        raise Refusal(f"is a file; name the folder that holds {CONFIG} and {_WEIGHTS}")
    return folder if folder.is_dir() else None


def config_of(name: str, revision: str | None) -> Path:
    """Gives a checkpoint's config. On the Hub, the name of the folder that it then lies in is the commit."""
    if not (folder := as_folder(name)):
        return _download(name, CONFIG, revision)
    if revision:
        raise Refusal("is a folder, which has no `revision`")
    if not (folder / CONFIG).is_file():
        raise Refusal(f"has no {CONFIG}")
    return folder / CONFIG


def _require_safetensors(files: Collection[str]) -> None:
    if _WEIGHTS in files or _INDEX in files:
        return
    if any(file.endswith(_PICKLED) for file in files):
        raise Refusal("has only pickled weights, which are never read, since they can run code; save it as safetensors")
    raise Refusal(f"has no {_WEIGHTS}")


def _files_to_read(present: Collection[str], tensors: dict[str, Stored]) -> tuple[str, ...]:
    weights = sorted({tensor.file for tensor in tensors.values()})
    return (CONFIG, *(file for file in (TOKENIZER, _INDEX) if file in present), *weights)


def _list_on_the_hub(name: str, commit: str) -> Listing:
    from huggingface_hub import HfApi

    with _in_plain_words():
        _require_safetensors(present := HfApi().list_repo_files(name, revision=commit))
        headers = HfApi().get_safetensors_metadata(name, revision=commit).files_metadata
    tensors = {
        key: Stored(file=file, dtype=tensor.dtype, shape=tuple(tensor.shape))
        for file, header in headers.items()
        for key, tensor in header.tensors.items()
    }
    checkpoint = Checkpoint(origin=name, commit=commit, files=_files_to_read(present, tensors), digest=commit)
    return Listing(checkpoint=checkpoint, tensors=tensors)


def _list_folder(folder: Path) -> Listing:
    from safetensors import SafetensorError, safe_open

    _require_safetensors(present := os.listdir(folder))
    shards = [_WEIGHTS] if _WEIGHTS in present else set(read_json(folder / _INDEX).get("weight_map", {}).values())
    tensors = {}
    for file in shards:
        if file not in present:
            raise Refusal(f"lacks the file {str(file)[:80]}, which its index names")
        try:
            with safe_open(folder / file, "numpy") as opened:
                for key, tensor in ((key, opened.get_slice(key)) for key in opened.keys()):  # noqa: SIM118
                    tensors[key] = Stored(file=file, dtype=tensor.get_dtype(), shape=tensor.get_shape())
        except SafetensorError:
            raise Refusal(f"has a {file} that is cut short, or is only a pointer of Git LFS") from None
    files = _files_to_read(present, tensors)
    content = digest([(file, file_digest(folder / file)) for file in files])
    return Listing(checkpoint=Checkpoint(origin=str(folder), files=files, digest=content), tensors=tensors)


def listing_of(name: str, config: Path) -> Listing:
    """Lists a checkpoint's tensors without reading them. It is remembered, so that it needs the network only once."""
    folder = as_folder(name)
    state: list[object] = [str(folder or name), config.parent.name]
    for path in sorted(filter(Path.is_file, folder.iterdir())) if folder else ():
        state.append((path.name, path.stat().st_size, path.stat().st_mtime_ns, path.stat().st_ctime_ns))
    memo = paths.cache() / "weights" / "seen" / f"{digest(state)}.json"
    with contextlib.suppress(OSError, ValueError):
        return Listing.model_validate_json(memo.read_bytes())
    listing = _list_folder(folder) if folder else _list_on_the_hub(name, config.parent.name)
    with contextlib.suppress(OSError):  # it only saves time
        write_atomically(memo, listing.model_dump_json())
    return listing


def fetch(checkpoint: Checkpoint, *files: str) -> Path:
    """Gives the folder that holds these of a checkpoint's files, and downloads those that it lacks."""
    if not checkpoint.commit:
        return Path(checkpoint.origin)
    for file in files:
        _download(checkpoint.origin, file, checkpoint.commit)
    return _download(checkpoint.origin, CONFIG, checkpoint.commit).parent


def announce_download(listing: Listing) -> None:
    from huggingface_hub import try_to_load_from_cache

    origin, commit = listing.checkpoint.origin, listing.checkpoint.commit
    lacking = {x for x in listing.checkpoint.files if commit and not try_to_load_from_cache(origin, x, revision=commit)}
    size = sum(BYTES.get(x.dtype, 1) * math.prod(x.shape) for x in listing.tensors.values() if x.file in lacking)
    if size:
        print(f"Downloading {size / 1e6:,.0f} MB of weights for {origin}.", file=sys.stderr, flush=True)
