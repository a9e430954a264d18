"""The backend for a model source. Each is imported only when it is used."""

from bt.schema import Backend
from bt.spec import LocalModel, ServerModel


def open_backend(source: LocalModel | ServerModel) -> Backend:
    if isinstance(source, ServerModel):
        from bt.backends.server import ServerBackend

        return ServerBackend(source)
    from bt.backends.local import LocalBackend
    from bt.backends.weights import StoredWeights

    return LocalBackend(StoredWeights(source), source.engine, source.token_budget)
