"""Live links: a Crazyflie through cflib, and MAVLink or text lines on a serial port."""

from .addresses import borrow_link, is_link, open_link
from .options import LinkOptions

__all__ = ["LinkOptions", "borrow_link", "is_link", "open_link"]
