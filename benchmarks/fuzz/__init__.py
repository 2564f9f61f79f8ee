"""Feeds our own readers with input from atheris, and checks what must hold for any input."""
