"""A command says on standard error why its job is waiting, or is on the CPU."""

import logging

_log = logging.getLogger("numweld.leases")


def show_lease_messages() -> None:
    if not _log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("numweld: %(message)s"))
        _log.addHandler(handler)
        _log.setLevel(logging.INFO)


def leave_messages_to_the_program() -> None:
    _log.handlers.clear()
    _log.setLevel(logging.NOTSET)
