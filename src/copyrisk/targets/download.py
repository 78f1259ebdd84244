"""Files from the Hugging Face Hub, for what an audit can do without."""

from pathlib import Path

TIMEOUT = 5  # seconds


def from_hub(repository: str, file: str) -> Path | None:
    """None if the file is neither on this machine nor within reach."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    if isinstance(path := try_to_load_from_cache(repository, file), str):
        return Path(path)
    try:
        # A download retries for a long time before it gives up; this fails at once when offline.
        get_hf_file_metadata(hf_hub_url(repository, file), timeout=TIMEOUT)
        return Path(hf_hub_download(repository, file))
    except Exception:  # The hub's errors come from whichever HTTP library its version uses.
        return None
