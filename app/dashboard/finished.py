"""To be deleted once `serve` calls `hosting.host_result`."""

from finefield.data.stored import open_result


class Finished:
    of = staticmethod(open_result)
