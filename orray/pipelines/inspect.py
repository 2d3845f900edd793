"""`orray inspect`: what a dataset holds and what is amiss in it, printed and as a page."""

import posixpath
from typing import Any

from pydantic import NonNegativeInt

from orray import storage
from orray.config import Config, Uri
from orray.data.dataset import Dataset
from orray.data.survey import survey
from orray.errors import OrrayError
from orray.evaluation import inspection
from orray.evaluation.contact_sheet import contact_sheet
from orray.evaluation.findings import findings
from orray.evaluation.inventory import take_inventory
from orray.evaluation.rendering import SIGNATURE
from orray.pipelines.progress import say

_HEADING = b"<h2>Contact sheet</h2>"


class InspectConfig(Config):
    dataset: Uri
    """A dataset that `orray ingest` or `orray simulate` made."""
    out: Uri | None = None
    """The page: an .html file, or a folder for it. NAME-inspection.html in this folder unless given."""
    sample: NonNegativeInt = 200
    """How many chunks of values are read, each of up to 3 MB. 0 reads everything."""


def inspect(dataset: storage.Location, **settings: Any) -> dict[str, Any]:
    """Print the dataset's figures, write its page, and return the figures."""
    config = InspectConfig.parse(settings, {"dataset": dataset})
    data, page = Dataset.open(config.dataset), _page_uri(config)
    if not data.index.recordings:
        raise OrrayError(f"{data.uri} holds no recordings.")
    labels, surveys = data.labels(), survey(data, config.sample or None)
    inventory = take_inventory(data, labels, surveys)
    inventory |= {"findings": findings(inventory, labels, surveys), "page": page}
    print(inspection.printed(inventory))
    storage.write(page, inspection.page(inventory, labels, list(contact_sheet(data, labels))).encode())
    say(f"\nContact sheet: {page}")
    return inventory


def _page_uri(config: InspectConfig) -> str:
    uri = config.out or storage.resolve(".")
    if not uri.lower().endswith(".html"):
        uri = storage.join(uri, f"{posixpath.basename(config.dataset)}-inspection.html")
    if uri.startswith(f"{config.dataset}/"):
        raise OrrayError(f"{uri} would be inside the dataset, which holds only data. Choose another --out.")
    if storage.exists(uri) and not (SIGNATURE.encode() in (old := storage.read(uri)) and _HEADING in old):
        raise OrrayError(f"{uri} is not a page of `orray inspect`, so it is kept. Choose another --out.")
    return uri
