"""Chromium's software Vulkan driver, SwiftShader, for tests that compile many or large kernels.

It compiles most of them several times as fast as lavapipe, but has no 64-bit numbers. So on a
machine with no GPU, such tests give it most of their cases, and lavapipe the rest. All other tests
must see the adapters that a user would, so it is kept out of wgfuse's list.
"""

import os
from pathlib import Path
from unittest import mock

from wgfuse.runtime import gpu, selection

_CHROMIUM = Path(os.environ.get("CHROMIUM", "/usr/lib/chromium/chromium"))
_found = {}


def load_with_the_other_drivers():
    """Vulkan reads its list of drivers once in a process, so this must come before any test."""
    find_adapters, manifest = gpu.find_adapters, _CHROMIUM.with_name("vk_swiftshader_icd.json")

    def find_and_hide():
        with mock.patch.dict(os.environ, VK_ADD_DRIVER_FILES=str(manifest)):
            adapters = find_adapters()
        for info in list(adapters):
            if "SwiftShader" in info.name and "VK_ICD_FILENAMES" not in os.environ:
                _found[info] = adapters.pop(info)
        return adapters

    if manifest.exists():
        gpu.find_adapters = find_and_hide


def quickest_adapter():
    """The best adapter if that is a real GPU, or if there is no SwiftShader."""
    info, adapter = next(iter(selection.adapters().items()))
    return next(iter(_found.items())) if _found and info.kind == "software" else (info, adapter)
