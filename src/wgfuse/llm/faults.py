"""What can go wrong in a kernel, by its name there. Causes come before what they lead to."""

from wgfuse.core.errors import DeviceError, ModelError
from wgfuse.core.program import FaultSite

FAULTS = {
    "WORK_WAS_DROPPED": FaultSite(
        DeviceError, "The device did not run all of its work, so there is no result"
    ),
    "LOOP_WAS_CUT": FaultSite(
        DeviceError,
        "The driver cut a loop short, as Mesa's lavapipe 22 does, so there is no result. This "
        "model or context needs a GPU, or a newer Mesa",
    ),
    "BEYOND_F16": FaultSite(
        ModelError,
        'A key or value is too large for the f16 cache. Use cache="int8", which has a wider range, '
        "unless the model's files are damaged",
    ),
    "NOT_FINITE": FaultSite(
        ModelError,
        "The model gave a number that is not finite, or is far too large. Its files may be damaged",
    ),
}
