"""Environments that make this machine look like another."""

import os

NO_DRIVER = dict.fromkeys(
    ["VK_ICD_FILENAMES", "VK_DRIVER_FILES", "__EGL_VENDOR_LIBRARY_FILENAMES"], os.devnull
)
