"""Refuses a pair from its configs while another is in memory, so that a typo costs nothing."""

from ...backends import devices
from ...errors import SpecdecError
from ...events import Report
from ...loading.loaded_pair import LoadedPair
from ...loading.pairs import Pair
from ...loading.placement import TO_TRY_ANYWAY
from ...loading.planning import in_8_bits, plan_pair

_DOUBT = 1.25  # A closer call is left to the load, which sees what has really been freed.


def vet(pair: Pair, resident: LoadedPair, report: Report) -> None:
    report("Reading the models' configs", None)
    gpus = devices.gpus() if pair.device == "auto" else []
    # With device auto, the plan would go by what the resident pair leaves free on the GPUs.
    options = pair.changed({"device": devices.best_device()}) if gpus else pair
    models = plan_pair(pair.target, pair.draft, options, report, glance=True, must_fit=False)
    models = in_8_bits(models, options) or models  # The load would fall back on these.
    places = [*gpus, "cpu"] if gpus else [models[0].plan.device]
    held = sum(model.weight_bytes for model in resident.footprints())
    room = held + sum(map(devices.free_bytes, places))
    need = sum(model.needs_bytes for model in models)
    if pair.check_memory and need > _DOUBT * room:
        names = " with ".join(filter(None, (pair.target, pair.draft)))
        round_off = ", set Precision to 4 bits" if models[0].could_shrink else ""
        raise SpecdecError(
            f"{names} needs about {need / 1e9:,.1f} GB, but without the loaded pair "
            f"{room / 1e9:,.1f} GB would be free. Pick a smaller pair{round_off} or close other "
            f"programs. {TO_TRY_ANYWAY}"
        )
