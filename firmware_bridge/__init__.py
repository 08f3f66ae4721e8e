"""Bytes become samples: live links, recorded logs, emulators and the flight simulator."""
