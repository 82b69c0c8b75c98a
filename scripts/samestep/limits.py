"""The stated limits on what users give, each far above real use. docs/settings.md lists them."""

from typing import NamedTuple


class Limit(NamedTuple):
    most: int
    what: str

    def __str__(self) -> str:
        return f"{self.most:,} {self.what}"

    def check(self, amount: float) -> float:
        """Returns the amount, or raises a ValueError that names the limit."""
        if amount > self.most:
            raise ValueError(f"this is past the limit of {self}")
        return amount


EPOCHS = Limit(1000, "epochs")
STEPS = Limit(10**6, "steps")
ROUNDS = Limit(500, "rounds")
TIMEOUT = Limit(10**9, "seconds")
SEED = Limit(2**64 - 1, "for a seed")
SIZE = Limit(2**31 - 1, "for a size or a count")
ITEMS = Limit(1000, "items in a list")
NETWORKS = Limit(200, "networks in a run, counting each width, batch, thread count and precision")
LAYERS = Limit(1000, "layers in a network, with repetitions written out")
PROSE_BYTES = Limit(2**20, "bytes of prose for the report")
CITATIONS = Limit(1000, "citations in that prose")
YAML_BYTES = Limit(2**20, "bytes of YAML, with its aliases written out")
YAML_VALUES = Limit(50_000, "values in YAML, with its aliases written out")
YAML_DEPTH = Limit(50, "levels of nesting in YAML")
ARRAY_BYTES = Limit(2**30, "bytes in an array of data")  # every runner holds four times as much, as float32
TEXT_BYTES = Limit(2**26, "bytes of text")
DATA_FOLDERS = Limit(2000, "folders searched for data")
