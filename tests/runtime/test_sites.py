"""Work is put down to the user's own line."""

from contextlib import contextmanager

from numweld.runtime import sites


def test_a_context_manager_of_ours_does_not_hide_the_line():
    ours = {"user_site": sites.user_site}
    exec(compile("def entered(): yield user_site()", sites.__file__, "exec"), ours)
    with contextmanager(ours["entered"])() as (code, _):
        assert code is test_a_context_manager_of_ours_does_not_hide_the_line.__code__
