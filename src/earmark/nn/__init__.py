"""Layers for any torch model. Nothing here depends on the rest of earmark."""

from earmark.nn.dynamic_routing import Capsules, DynamicRouting, squash
from earmark.nn.gmm_routing import GMMRouting
from earmark.nn.kervolution import Kerv2d
from earmark.nn.logmel import LogMel
from earmark.nn.subspectral import SubSpectral

__all__ = ["Capsules", "DynamicRouting", "GMMRouting", "Kerv2d", "LogMel", "SubSpectral", "squash"]
