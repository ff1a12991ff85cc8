"""The `function` evaluator. Its names load on first use, as the sandbox imports only the modules that run there."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
