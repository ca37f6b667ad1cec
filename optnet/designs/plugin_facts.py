"""What the plug-in knows besides its tables. It keeps that with them, in its state/current."""

from pathlib import Path

from optnet.helpers.files.inputs import note_input
from optnet.helpers.validation import StrictModel
from optnet.network.drained_file import DrainedPart
from optnet.store.documents import decoding, read_json, write_json
from optnet.store.run_inputs import PLUGIN_FACTS


class PluginFacts(StrictModel):
    """What a plug-in has drained, and how it routes after a change of the fabric."""

    drained: tuple[DrainedPart, ...]  # the lines of its list that it has accepted
    pulled: tuple[DrainedPart, ...]  # those whose part it has once found, and that is now gone
    root_guid_file: str | None
    routing: str | None  # its --routing, by which it routes anew rather than repair
    lanes: int
    one_way: bool
    repair_effort: float
    software: tuple[str, ...] = ()  # whose all-to-alls it tunes for; by default, all

    def knows_as_pulled(self, part: DrainedPart) -> bool:
        """Whether a line is one of the `pulled`, in whichever file and place it stands."""
        return any((one.switch, one.port) == (part.switch, part.port) for one in self.pulled)

    def save(self, folder: Path) -> None:
        write_json(folder / PLUGIN_FACTS, {"plugin": self.model_dump(mode="json")})


def load_plugin_facts(folder: Path | None) -> PluginFacts | None:
    """Read the facts in a plug-in's state/current. Any other folder has None."""
    if folder is None or not (path := folder / PLUGIN_FACTS).is_file():
        return None
    note_input(path)
    with decoding(path):
        return PluginFacts.model_validate(read_json(path)["plugin"], strict=False)
