"""What the Hugging Face hub's settings mean for a download: its mirror, its offline mode and the user's token."""

from seqarena.datasets.catalog.entry import HUB
from seqarena.utils.errors import InputError


def locate(url: str) -> tuple[str, dict[str, str]]:
    """The address to ask, and its credentials. `requests` drops those when it is redirected to another host."""
    if not url.startswith(f"{HUB}/"):
        return url, {}
    from huggingface_hub import constants, get_token  # slow to import

    if constants.HF_HUB_OFFLINE:
        raise InputError("HF_HUB_OFFLINE forbids it")
    token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
    return constants.ENDPOINT + url.removeprefix(HUB), {"Authorization": f"Bearer {token}"} if token else {}
