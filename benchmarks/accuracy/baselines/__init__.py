"""What dinsio is compared with. Only `strapdown` runs without torch."""
