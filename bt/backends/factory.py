"""The backend for a model source. Each is imported only when it is used."""

from bt.schema import Backend
from bt.spec import CollectedModel, ServerModel, Source


def open_backend(source: Source) -> Backend:
    if isinstance(source, ServerModel):
        from bt.backends.server.backend import ServerBackend

        return ServerBackend(source)
    if isinstance(source, CollectedModel):
        from bt.backends.collected import CollectedBackend

        return CollectedBackend(source)
    from bt.backends.local.backend import LocalBackend
    from bt.backends.local.weights import StoredWeights

    return LocalBackend(StoredWeights(source), source.engine, source.token_budget)
