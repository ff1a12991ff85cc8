from typing import Literal

from ...seams.settings import Count, Positive, Settings


class LocalSettings(Settings, frozen=True):
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    cache_gb: Positive | None = None  # for keys and values; by default half of the memory that is free after loading
    threads: Count | None = None  # for the CPU; by default, as many as there are idle cores
    trust_remote_code: bool = False
