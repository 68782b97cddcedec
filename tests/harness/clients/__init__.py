"""One adapter a client library. Any module here that defines a named `Adapter` is found by `discover`."""

import importlib
import pkgutil

from .base import Adapter, Byte, Can, ClientError, Float, Int, Message, Quirk, Short

__all__ = ["Byte", "Can", "ClientError", "Float", "Int", "Message", "Quirk", "Short", "discover"]


def discover():
    """Every adapter class, by name."""
    found = {}
    for module in pkgutil.iter_modules(__path__):
        for item in vars(importlib.import_module(f"{__name__}.{module.name}")).values():
            if isinstance(item, type) and issubclass(item, Adapter) and item.name:
                found[item.name] = item
    return dict(sorted(found.items()))
